"""A LangGraph agent: the model, then its tools, then the model again."""

from typing import Literal

from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def run_agent(url, tools, question, *, stream, choices=("auto", "auto")):
    """`choices` are `tool_choice` on the first turn and on later ones. Returns the messages and a count of chunks."""
    model = ChatOpenAI(
        base_url=f"{url}/v1", api_key="unused", model="smollm2", temperature=0, max_tokens=96, max_retries=0
    )

    def think(state):
        choice = choices[len(state["messages"]) > 1]
        return {"messages": [model.bind_tools(tools, tool_choice=choice).invoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("think", think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    modes = ["values", "messages"] if stream else ["values"]
    steps = list(graph.compile().stream({"messages": [("user", question)]}, {"recursion_limit": 6}, stream_mode=modes))
    chunks = sum(mode == "messages" and isinstance(step[0], AIMessageChunk) for mode, step in steps)
    return [step for mode, step in steps if mode == "values"][-1]["messages"], chunks


def check_tool_loop(url, *, stream):
    """The agent must call its tool once and answer from the result. Returns the count of chunks."""
    asked = []

    def get_temperature(city: Literal["Oslo", "Lima"]) -> str:
        """The temperature in a city."""
        asked.append(city)
        return f"The temperature in {city} is 23 degrees."

    question = "What is the temperature in Oslo?"
    messages, chunks = run_agent(url, [get_temperature], question, stream=stream, choices=("required", "auto"))
    assert asked == ["Oslo"]
    assert [message.type for message in messages] == ["human", "ai", "tool", "ai"]
    assert "23 degrees" in messages[-1].content
    return chunks
