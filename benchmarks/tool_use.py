"""How often a LangGraph agent uses its tools on servers with stock templates, with weir and without.

python -m benchmarks.tool_use [MODEL]      needs llama-server and ollama on PATH
"""

import sys
from collections import Counter

import openai
from langgraph.errors import GraphRecursionError

from tests.processes import weir
from tests.real import servers
from tests.real.agent import run_agent


def get_weather(city: str) -> str:
    """The current weather in a city."""
    return {"Oslo": "7 C, rain", "Lima": "23 C, clear", "Cairo": "34 C, clear"}.get(city, "unknown city")


def get_stock_price(symbol: str) -> str:
    """The price of a share, by its ticker symbol."""
    return {"AAPL": "$212", "MSFT": "$437"}.get(symbol, "unknown symbol")


def track_order(order_id: int) -> str:
    """Where an order is."""
    return {1042: "in Rotterdam", 77: "in Lyon"}.get(order_id, "unknown order")


TOOLS = [get_weather, get_stock_price, track_order]
# A question, the calls that it needs, and what only their results can have told the model.
QUESTIONS = [
    ("What is the weather in Oslo?", [("get_weather", "Oslo")], ["7"]),
    ("How warm is it in Lima right now?", [("get_weather", "Lima")], ["23"]),
    ("Do I need a coat in Cairo today?", [("get_weather", "Cairo")], ["34"]),
    ("What is the price of AAPL?", [("get_stock_price", "AAPL")], ["212"]),
    ("How much is one MSFT share?", [("get_stock_price", "MSFT")], ["437"]),
    ("Where is order 1042?", [("track_order", 1042)], ["Rotterdam"]),
    ("My order number is 77. Has it shipped?", [("track_order", 77)], ["Lyon"]),
    ("What is the weather in Oslo and in Lima?", [("get_weather", "Oslo"), ("get_weather", "Lima")], ["7", "23"]),
    ("Hello!", [], []),
    ("Who wrote Hamlet?", [], ["Shakespeare"]),
]


def score(url: str) -> Counter[str]:
    hits: Counter[str] = Counter()
    for number, (question, wanted, facts) in enumerate(QUESTIONS):
        try:
            messages, _ = run_agent(url, TOOLS, question, stream=number % 2 == 1)
        except (openai.APIError, GraphRecursionError) as error:
            print(f"  {question} -> {type(error).__name__}", file=sys.stderr)
            continue
        calls = [(call["name"], *call["args"].values()) for call in messages[1].tool_calls]
        answered = calls == wanted and all(fact in messages[-1].content for fact in facts)
        hits.update({"calls": calls == wanted, "answers": answered} if wanted else {"plain": answered})
        print(f"  {question} -> {calls} {messages[-1].content[:100]!r}", file=sys.stderr)
    return hits


def main() -> None:
    model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    needing = sum(bool(wanted) for _, wanted, _ in QUESTIONS)
    print(f"{'':24}right calls  answers from results  no call when none fits")
    for name, start in (("llama-server", servers.llama_server), ("Ollama", servers.ollama)):
        with start(model=model) as server, weir("--backend", server.url) as gateway:
            for label, url in ((name, server.url), (f"{name} + weir", gateway.url)):
                hits = score(url)
                row = f"{hits['calls']:9}/{needing}{hits['answers']:20}/{needing}"
                print(f"{label:24}{row}{hits['plain']:22}/{len(QUESTIONS) - needing}", flush=True)


if __name__ == "__main__":
    main()
