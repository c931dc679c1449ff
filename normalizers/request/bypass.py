"""Which chats go round the server's parsers, because those are missing or spoil the reply.

The server's template still renders the prompt, tools included, so the model reads what it was trained on. Its raw text
comes back, and weir's own stages read the reasoning and the calls from it. The adapter knows the way round.
"""

from normalizers.needs import Need, Needs, Quirk
from normalizers.request.kinds import ChatRequest

_JSON_STREAMS = Quirk("bypass_for_json_streams")
_THIS_REQUEST = Quirk("bypass_once", once=True)


def is_possible(request: ChatRequest) -> bool:
    """A prompt of token ids has no pictures, and some fields mean nothing without the chat route."""
    body = request.body
    if body.get("echo") or body.get("include_reasoning") is False:
        return False
    if any(tool["type"] != "function" for tool in request.tools):
        return False
    contents = (message.get("content") for message in request.messages)
    return all(part["type"] == "text" for content in contents if isinstance(content, list) for part in content)


def applies(request: ChatRequest, needs: Needs) -> bool:
    return bool(needs) and need_of(request, needs) in needs and is_possible(request)


def need_of(request: ChatRequest, needs: Needs) -> Need | Quirk:
    """What takes this request round the parsers, and with it as few others as can be told from it."""
    if request.chosen_tools and Need.TOOLS_IN_PROMPT not in needs:
        return Need.BYPASS_PARSER
    if request.stream and request.wants_json:
        return _JSON_STREAMS
    return _THIS_REQUEST
