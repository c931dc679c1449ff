"""Never worse than direct: what each server's own documentation offers, sent to it and then through weir.

Whatever the server answers, weir must answer too, with every field that the server sent and with the same words.
"""

import json
import re
import urllib.error
import urllib.request
from collections import defaultdict

import pytest

pytestmark = pytest.mark.slow

HI = [{"role": "user", "content": "Name a colour."}]
SHAPE = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
GREEDY = {"temperature": 0, "max_tokens": 3}
SAID = {"content", "text", "response", "prompt", "token", "tokens", "token_ids", "prompt_token_ids", "finish_reason"}
COUNTED = {"count", "prompt_tokens", "completion_tokens", "eval_count", "max_model_len", "n_ctx", "done_reason"}


def chat(**fields):
    return "/v1/chat/completions", {"messages": HI, **GREEDY, **fields}


def completion(**fields):
    return "/v1/completions", {"prompt": "One, two,", **GREEDY, **fields}


def get(path):
    return path, None


OPENAI = {
    "models": get("/v1/models"),
    "chat": chat(),
    "stream": chat(stream=True, stream_options={"include_usage": True}),
    "logprobs": chat(logprobs=True, top_logprobs=2),
    "schema": chat(response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": SHAPE}}),
    "nulls": chat(stop=None, tools=None, seed=None, n=None, user="ada"),
    "parts": chat(messages=[{"role": "user", "content": [{"type": "text", "text": "Name a colour."}]}]),
    "responses": ("/v1/responses", {"input": "Name a colour.", "temperature": 0, "max_output_tokens": 3}),
    "messages": ("/v1/messages", {"messages": HI, **GREEDY}),
}
SELF_HOSTED = OPENAI | {
    "no model": chat(model=None),
    "completion": completion(),
    "streamed completion": completion(stream=True),
    "prompts": completion(prompt=["One, two,", "A, B,"]),
    "tokens": completion(prompt=[504, 28, 827]),
    "samplers": chat(top_k=1, min_p=0.1, repetition_penalty=1.0, ignore_eos=True, logit_bias={"504": 5}),
    "template switches": chat(chat_template_kwargs={"enable_thinking": False}),
    "count": ("/v1/messages/count_tokens", {"messages": HI}),
    "streamed messages": ("/v1/messages", {"messages": HI, "stream": True, **GREEDY}),
}
RAW = {"prompt": "One, two,", "n_predict": 3, "temperature": 0, "cache_prompt": False}
LLAMA_SERVER = SELF_HOSTED | {
    "health": get("/health"),
    "raw": ("/completion", RAW | {"n_probs": 2, "return_tokens": True}),
    "raw stream": ("/completion", RAW | {"stream": True, "timings_per_token": True}),
    "raw prompts": ("/completion", RAW | {"prompt": ["One,", [504, " two"]]}),
    "raw fields": ("/completion", RAW | {"response_fields": ["content", "generation_settings/n_predict"]}),
    "tokenize": ("/tokenize", {"content": "One, two", "with_pieces": True}),
    "detokenize": ("/detokenize", {"tokens": [504, 28]}),
    "template": ("/apply-template", {"messages": HI}),
    "grammar": chat(grammar='root ::= "red" | "blue"'),
    "schema beside type": chat(response_format={"type": "json_object", "schema": SHAPE}),
    "own limit": chat(max_tokens=-1, grammar='root ::= "red"'),
    "own samplers": chat(mirostat=0, samplers=["top_k", "temperature"], dry_multiplier=0.5, id_slot=0),
    "progress": chat(stream=True, timings_per_token=True, return_progress=True),
    "object prompt": completion(prompt={"prompt_string": "One, two,"}),
    "mixed prompt": completion(prompt=[504, ", two,"]),
    "messages without a limit": ("/v1/messages", {"messages": HI, "temperature": 0, "stop_sequences": [" "]}),
}
VLLM = SELF_HOSTED | {
    "version": get("/version"),
    "tokenize": ("/tokenize", {"prompt": "One, two", "return_token_strs": True}),
    "tokenize a chat": ("/tokenize", {"messages": HI}),
    "detokenize": ("/detokenize", {"tokens": [504, 28]}),
    "choice": chat(structured_outputs={"choice": ["red", "blue"]}),
    "token ids": chat(return_token_ids=True, return_tokens_as_token_ids=True, logprobs=True),
    "prompt logprobs": completion(prompt_logprobs=1),
    "scoring": completion(echo=True, logprobs=1, max_tokens=0),
    "running usage": chat(stream=True, stream_options={"include_usage": True, "continuous_usage_stats": True}),
    "prefill": chat(
        messages=[*HI, {"role": "assistant", "content": "The colour is"}],
        continue_final_message=True,
        add_generation_prompt=False,
    ),
    "own fields": chat(min_tokens=2, stop_token_ids=[2], cache_salt="a", truncate_prompt_tokens=20),
    "responses with own fields": (
        "/v1/responses",
        {"input": "Name a colour.", "temperature": 0, "max_output_tokens": 3, "logit_bias": {"504": 100}},
    ),
}
OPTIONS = {"options": {"temperature": 0, "num_predict": 3}, "stream": False}
OLLAMA = OPENAI | {
    "version": get("/api/version"),
    "tags": get("/api/tags"),
    "show": ("/api/show", {}),
    "load": ("/api/generate", {}),
    "own chat": ("/api/chat", {"messages": HI, "keep_alive": "5m", **OPTIONS}),
    "own stream": ("/api/chat", {"messages": HI, **OPTIONS, "stream": True}),
    "own logprobs": ("/api/chat", {"messages": HI, "logprobs": True, "top_logprobs": 2, **OPTIONS}),
    "format": ("/api/chat", {"messages": HI, "format": SHAPE, **OPTIONS}),
    "no thinking": ("/api/chat", {"messages": HI, "think": False, **OPTIONS}),
    "generate": ("/api/generate", {"prompt": "Name a colour.", "system": "Be brief.", **OPTIONS}),
    "own context": ("/api/generate", {"prompt": "Name a colour.", "context": [504, 28, 827], **OPTIONS}),
    "raw": ("/api/generate", {"prompt": "One, two,", "raw": True, "logprobs": True, **OPTIONS}),
    "template": ("/api/generate", {"prompt": "two", "template": "One, {{ .Prompt }},", **OPTIONS}),
}
CASES = {"llama_server": LLAMA_SERVER, "vllm": VLLM, "ollama": OLLAMA}
KNOWN = {
    ("llama_server", "models"): r"\.models\.",  # The same list again in Ollama's form, which is at /api/tags.
    ("llama_server", "streamed completion"): r"\.usage\.",  # It was not asked for.
    ("llama_server", "messages without a limit"): r"\.stop_sequence",  # A chat's reply does not say which one it met.
    ("vllm", "count"): r"\.context_management\.original_input_tokens",  # The same number again.
}
"""What does get lost. `docs/reference/api.md` lists it."""
EMPTY = {
    "llama_server": r"\.completed_at",  # Of a response that was cut off, and so is not complete.
    "vllm": r".*\.tool_output_tokens",  # Of tools that the server runs, which weir offers none of.
    "ollama": r"\.completed_at|\.system_fingerprint",  # A constant, which its own API lacks.
}
"""Fields that say nothing."""


def send(url, path, body):
    """The status, and the body's JSON values: one, or those of a stream."""
    fields = {name: value for name, value in ({"model": "smollm2"} | (body or {})).items() if name != "model" or value}
    data = None if body is None else json.dumps(fields).encode()
    request = urllib.request.Request(url + path, data, {"Content-Type": "application/json"})
    try:
        response = urllib.request.urlopen(request, timeout=300)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        text = response.read().decode()
    if response.headers.get_content_type() == "application/json":
        return response.status, [json.loads(text)]
    return response.status, list(map(json.loads, re.findall(r"^(?:data: ?)?(\{.*)", text, re.MULTILINE)))


def leaves(value, place=""):
    if isinstance(value, dict):
        for name, member in value.items():
            yield from leaves(member, f"{place}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, place)
    elif value not in (None, ""):
        yield place, value


def by_place(values):
    found = defaultdict(list)
    for place, value in leaves(values):
        found[place].append(value)
    return found


def joined(values):
    return "".join(map(str, values))


def lost(direct, through):
    """Ids, times and probabilities differ from one request to the next, so of those only the presence counts."""
    theirs, ours = by_place(direct), by_place(through)
    for place, values in theirs.items():
        name = place.rpartition(".")[2]
        if place not in ours:
            yield place
        elif name in SAID and "top_logprobs" not in place and joined(values) != joined(ours[place]):
            yield f"{place}: {ours[place]}, not {values}"
        elif name in COUNTED and values[-1] != ours[place][-1]:
            yield f"{place}: {ours[place][-1]}, not {values[-1]}"


def test_the_comparison_sees_a_lost_field_and_other_words():
    direct = [{"id": 1, "a": {"text": "x", "b": 0}}, {"a": {"text": "y"}}]
    assert list(lost(direct, [{"id": 2, "a": {"text": "xy", "b": 1}}])) == []
    assert list(lost(direct, [{"id": 2, "a": {"text": "x"}}])) == [".a.text: ['x'], not ['x', 'y']", ".a.b"]


@pytest.mark.parametrize(("server", "case"), [(server, case) for server, cases in CASES.items() for case in cases])
def test_nothing_is_lost(request, server, case):
    path, body = CASES[server][case]
    status, direct = send(request.getfixturevalue(server).url, path, body)
    assert status == 200, f"The server itself refuses it: {direct}"
    status, through = send(request.getfixturevalue(f"before_{server}").url, path, body)
    assert status == 200, through
    excused = "|".join(filter(None, (EMPTY[server], KNOWN.get((server, case)))))
    assert [place for place in lost(direct, through) if not re.match(excused, place)] == []
