"""What the fuzzer checks. Each target turns any bytes into a case, and raises if the code under test is wrong."""

import json
from contextlib import suppress
from copy import deepcopy
from functools import cache

from adapters.failures import classify, read_error
from adapters.framing import Frames
from adapters.ollama.reply import LineDecoder
from adapters.openai.reply import ChunkDecoder
from gateway.fronts.openai.chunks import ChunkEncoder
from normalizers.codec import as_object, show
from normalizers.dialects.catalog import DIALECTS
from normalizers.dialects.cursor import Cursor, Mismatch, Undecided
from normalizers.errors import GatewayError
from normalizers.events import CallDelta, End, Failure, Text
from normalizers.profiles.families import GENERIC, PROFILES
from normalizers.request.kinds import ChatRequest, CompletionRequest
from tests.normalizers import vocabulary
from tests.normalizers.replies import CALL, OSLO, TOOLS, framed, run, stages
from tests.normalizers.templates import INVENTED, WORDS, learned

_OPEN = [name for name, profile in PROFILES.items() if not profile.closed]
_SCHEMAS = ChatRequest({"tools": TOOLS}).functions
_FRAGMENTS = ("", "{", "}", "{}", '{"a":', "1}", '{"a":1}', '{"city": "Oslo"}', '"', "\\", "null", " ", "<|call|>", "[")
_WIRE = (
    *("data: ", "data:", "event: error\n", "error: ", ": ping", "\n", "\n\n", "\r\n", "\r", "[DONE]", "\ufeff", "é"),
    *('{"choices":[{"delta":{"content":"', '"}}]}', '"},"finish_reason":"stop"}]}', '{"response":"', '","done":true}'),
)
_CALL = {"index": 0, "id": "a", "type": "function", "function": {"name": "wx", "arguments": "{}"}, "custom": None}
_TOKEN = {"token": "Hi", "logprob": -1, "bytes": [72], "top_logprobs": [{"token": "Hi", "logprob": -1}]}
_PARTS = [{"type": "thinking", "thinking": [{"text": "a"}]}, {"type": "text", "text": "b"}]
_MESSAGE = {"role": "assistant", "content": "Hi", "reasoning": "a", "refusal": None, "tool_calls": [_CALL]}
_OLD_LOGPROBS = {"tokens": ["Hi"], "token_logprobs": [-1], "top_logprobs": [{"Hi": -1}], "text_offset": [0]}
_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "completion_tokens_details": {"reasoning_tokens": 1}}
_CHOICE = {"index": 0, "finish_reason": "stop", "stop_reason": None, "error": None}
_CHUNKS = (
    (
        0,
        {"choices": [_CHOICE | {"delta": _MESSAGE, "logprobs": {"content": [_TOKEN]}}], "usage": _USAGE, "error": None},
    ),
    (0, {"choices": [_CHOICE | {"message": {"content": _PARTS, "function_call": None}, "logprobs": _OLD_LOGPROBS}]}),
    (1, {"choices": [_CHOICE | {"text": "Hi", "logprobs": _OLD_LOGPROBS}], "usage": _USAGE}),
    (1, {"choices": [_CHOICE | {"text": "Hi", "logprobs": {"content": [_TOKEN]}}]}),
    (2, {"message": _MESSAGE, "logprobs": [_TOKEN], "done": True, "done_reason": "stop", "eval_count": 1}),
)
_VALUES = (None, True, 0, -1, 1.5, 10**400, float("inf"), "", "a", "\ud800", [], [None], [1], ["a"], [{}], {}, {"a": 1})


def _pick(options, byte):
    return options[byte % len(options)]


def spell(data, words):
    """A byte is an ASCII character or one of `words`."""
    return "".join(chr(byte) if byte < 128 else _pick(words, byte - 128) for byte in data)


def _chunks(whole, size):
    return [whole[start : start + size] for start in range(0, len(whole), size)]


@cache
def _words(name):
    return vocabulary.words(PROFILES[name])


def text(data):
    """The result does not depend on chunking, and with no repair reported the text is as it was."""
    name, setup, size = _pick(_OPEN, data[0]), _pick(vocabulary.SETUPS, data[1]), data[2] % 8 + 1
    turn = data[3] * 2 % len(_words(name))  # The generic profile has more words than a byte can name.
    reply = spell(data[4:], _words(name)[turn:] + _words(name)[:turn])
    heard = run(framed([reply]), profile=name, **setup)
    assert run(framed(_chunks(reply, size)), profile=name, **setup) == heard, (name, setup, reply)
    assert heard.repairs or heard.content == reply, (name, setup, reply)


def streamed(data):
    """Where calls in text stream, whole ones are the same as where they do not, and the result is one at any split."""
    chosen, size = _pick(list(DIALECTS.values()), data[0]), data[3] % 8 + 1
    reply = _mangled(chosen, data)
    setup = {"profile": PROFILES["chatml"].but(dialects=(chosen,)), "tools": TOOLS}
    heard = run(framed([reply]), streams_calls=True, **setup)
    assert run(framed(_chunks(reply, size)), streams_calls=True, **setup) == heard, (chosen.name, size, reply)
    assert heard.finish == "length" or heard == run(framed([reply]), **setup), (chosen.name, reply)


def template(data):
    """Whatever a template writes, the study ends, and what it learned reads any reply alike at any split."""
    chosen = _pick(list(INVENTED.values()), data[0])
    old = _pick(WORDS, data[1])
    new = spell(data[3:], WORDS) + (old if data[2] % 2 else "")
    found = learned(lambda chat: chosen.render(chat).replace(old, new))
    setup = {"profile": found.before(GENERIC) if found else GENERIC, "tools": TOOLS}
    reply = chosen.turn("Four.", "Hm.", [OSLO]).replace(old, new)
    assert run(framed(reply), **setup) == run(framed([reply]), **setup), (chosen, old, new)


def _mangled(chosen, data):
    """The dialect's own calls, with a stretch replaced."""
    example = chosen.write(vocabulary.CALLS)
    return example[: data[1]] + spell(data[4:], [*_chunks(example, 12), "é"]) + example[data[1] + data[2] % 16 :]


def _read(dialect, reply, final):
    cursor = Cursor(reply, 0, final)
    try:
        return dialect.read(cursor, _SCHEMAS), cursor.pos
    except Mismatch:
        return None, cursor.pos


def dialect(data):
    """What a dialect decides on the start of a text, it decides on all of it, and its arguments are JSON."""
    chosen = _pick(list(DIALECTS.values()), data[0])
    reply = _mangled(chosen, data)
    calls, _ = verdict = _read(chosen, reply, final=True)
    assert all(as_object(show(call.arguments)) == call.arguments for call in calls or ()), (chosen.name, reply)
    with suppress(Undecided):
        assert _read(chosen, reply[: data[1] + data[3]], final=False) == verdict, (chosen.name, reply)


def deltas(data):
    """Whatever the fragments, the reply is in order or fails as broken."""
    steps = []
    for index, call_id, name, arguments in zip(*[iter(data[1:])] * 4, strict=False):
        names = ("", "", "wx", "now", "w", "x", "functions.wx")
        fields = _pick((None, 0, 1, 2), index), _pick(("", "a", "b"), call_id), _pick(names, name)
        steps.append(CALL if index > 240 else CallDelta(0, *fields, _pick(_FRAGMENTS, arguments), whole=index > 220))
    try:
        run(framed(steps, _pick(("stop", "tool_calls", "length"), data[0])), tools=TOOLS)
    except GatewayError as error:
        assert error.code == "broken_reply"


def _decode(kind, reads):
    body = {"stream": True, "logprobs": True}
    request = CompletionRequest(body | {"prompt": "Hi"}) if kind == 1 else ChatRequest(body)
    make = LineDecoder if kind == 2 else ChunkDecoder
    decoder = make(request, Frames(4096, 1 << 20, kind == 2), lambda said: classify(read_error(200, said), {}))
    events = []
    for event in (event for read in (*reads, b"") for event in decoder.feed(read)):
        if isinstance(event, Text) and events and isinstance(events[-1], Text) and events[-1].choice == event.choice:
            events[-1].text += event.text
        else:
            events.append(event)
        if isinstance(event, Failure | End):
            break
    return events


def _relay(events):
    """The stages and the encoder must take whatever a decoder gives them."""
    pipeline, _ = stages(tools=TOOLS)
    with suppress(GatewayError):
        ChunkEncoder(ChatRequest({"model": "m"})).encode(pipeline.feed(events) + pipeline.close())


def framing(data):
    """Framing raises nothing, and does not depend on the reads."""
    kind, size, body = data[0] % 3, data[1] % 8 + 1, spell(data[2:], _WIRE).encode()
    events = _decode(kind, filter(None, [body]))
    assert repr(_decode(kind, _chunks(body, size))) == repr(events), (kind, size, body)
    _relay(events)


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in ((value, key), *_places(value[key]))]


def chunks(data):
    """A chunk with any values in the wrong places is an event or a failure, never a crash."""
    kind, chunk = _pick(_CHUNKS, data[0])
    chunk = deepcopy(chunk)
    for place, value in zip(data[1:7:2], data[2:8:2], strict=False):
        parent, key = _pick(_places(chunk), place)
        parent[key] = deepcopy(_pick(_VALUES, value))
    _relay(_decode(kind, [f"{'' if kind == 2 else 'data: '}{json.dumps(chunk)}\n\n".encode()]))


TARGETS = {target.__name__: target for target in (text, dialect, streamed, template, deltas, framing, chunks)}
