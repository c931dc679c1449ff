"""A forced tool, for a compatible host whose model refuses one. The reply's stages check that the call was made."""

from adapters.lookup import text_at
from adapters.refusals import Refusal
from adapters.translation.tools import call_instruction
from normalizers.needs import Quirk
from normalizers.repairs import Repair, Repairs
from normalizers.request.history import joined
from normalizers.request.kinds import ChatRequest

_UNFORCED = Quirk("unforced")
REFUSAL = Refusal(r"tool_choice: type .{0,40} are not supported|does not support this tool_choice", _UNFORCED)
"""Claude's words, which a router hands on, and DeepSeek's."""


def ask_instead(request: ChatRequest, repairs: Repairs) -> ChatRequest:
    if _UNFORCED not in request.needs or request.tool_mode != "required" or not repairs.fire(Repair.FORCED_TOOL):
        return request
    named = text_at(request.body, "tool_choice", "function", "name")
    instruction = call_instruction(named)
    *earlier, last = request.messages
    if last["role"] == "user":
        messages = [*earlier, last | {"content": joined(last.get("content"), instruction)}]
    else:
        messages = [*earlier, last, {"role": "user", "content": instruction}]
    tools = request.tools if named else request.chosen_tools
    return request.changed(messages=messages, tools=tools, tool_choice="auto")
