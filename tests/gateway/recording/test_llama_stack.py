"""Files in llama-stack's layout. Their contents are invented."""

import json

import pytest

from tests.adapters.hosted.vendors import called
from tests.adapters.hosted.vendors import result as tool_result
from tests.harness import HI, USAGE, WEATHER

MODEL = "llama3.2:3b"
CHAT = "/v1/chat/completions"
BLANK = {"content": None, "function_call": None, "refusal": None, "role": None, "tool_calls": None}


def dumped(**data):
    return {"__type__": "sdk.types.Object", "__data__": data}


def delta(finish=None, **fields):
    choice = {"delta": BLANK | fields, "finish_reason": finish, "index": 0, "logprobs": None}
    return dumped(id="rec-1", choices=[choice], created=0, service_tier=None, usage=None)


def whole(text):
    choice = {"message": BLANK | {"role": "assistant", "content": text, "audio": None}, "finish_reason": "stop"}
    return dumped(choices=[choice | {"index": 0}], usage=USAGE | {"prompt_tokens_details": None})


def line(done=False, **fields):
    counts = {"prompt_eval_count": 11, "eval_count": 7} if done else {"prompt_eval_count": None, "eval_count": None}
    return dumped(model=MODEL, done=done, done_reason="stop" if done else None, **counts, **fields)


def file(endpoint, body, said, **response):
    request = {"method": "POST", "url": f"http://127.0.0.1:1/v1{endpoint}", "headers": {}, "endpoint": endpoint}
    request |= {"body": {"model": MODEL, **body}, "model": MODEL}
    response = {"body": said, "is_streaming": body.get("stream", False), **response}
    return json.dumps({"test_id": None, "request": request, "response": response}, indent=2)


@pytest.fixture
def serve(studio):
    async def serve(*texts):
        studio.folder.mkdir()
        for number, text in enumerate(texts):
            (studio.folder / f"{number}.json").write_text(text)
        return await studio.player(target={"model": MODEL})

    return serve


async def test_a_whole_chat_is_repaired_by_its_models_profile(serve, stream):
    body = {"messages": HI, "temperature": 0.0, "stop": "X", "timeout": 5, "extra_body": {"top_k": 3}}
    player = await serve(file(CHAT, body, whole("Hello.<|eot_id|>")))
    reply = await player.chat(temperature=0, stop="X", top_k=3, stream=stream, stream_options={"include_usage": True})
    assert (reply.content, reply.finish, reply.usage) == ("Hello.", "stop", USAGE)
    assert "audio" not in reply.message


async def test_a_streamed_call(serve, stream):
    start = {"index": 0, "id": "c1", "type": "function", "function": {"name": "get_weather", "arguments": ""}}
    more = {"index": 0, "id": None, "type": None, "function": {"name": None, "arguments": '{"city": "Oslo"}'}}
    chunks = [delta(role="assistant", tool_calls=[start]), delta(tool_calls=[more]), delta("tool_calls")]
    player = await serve(file(CHAT, {"messages": HI, "tools": [WEATHER], "stream": True}, chunks))
    reply = await player.chat(tools=[WEATHER], stream=stream)
    assert (reply.calls, reply.finish) == ([("get_weather", {"city": "Oslo"})], "tool_calls")


async def test_completions_and_embeddings(serve):
    said = [
        dumped(choices=[{"text": text, "index": 0, "finish_reason": end}])
        for text, end in [("a", None), ("b", "length")]
    ]
    player = await serve(
        file("/v1/completions", {"prompt": "Go", "stream": True}, said),
        file("/v1/embeddings", {"input": ["x"], "encoding_format": "float"}, dumped(data=[{"embedding": [0.5, 1.0]}])),
        file("/api/embeddings", {"input": ["y"]}, dumped(embeddings=[[0.25, 2.0]], prompt_eval_count=None)),
    )
    reply = await player.post("/v1/completions", prompt="Go")
    assert (reply.content, reply.finish) == ("ab", "length")
    replies = [await player.post("/v1/embeddings", input=[text]) for text in "xy"]
    assert [reply.json["data"][0]["embedding"] for reply in replies] == [[0.5, 1], [0.25, 2]]


async def test_ollamas_own_api_answers_the_same_request_in_openais_form(serve, stream):
    options = {"options": {"temperature": 0.0, "num_predict": 9}}
    call = {"function": {"name": "get_weather", "arguments": {"city": "Oslo"}}}
    history = [*HI, {"role": "assistant", "content": "", "tool_calls": [call]}, {"role": "tool", "content": "Sunny."}]
    lines = [line(response="Up"), line(response="on"), line(True, response="")]
    player = await serve(
        file("/api/generate", {"prompt": "Once", "raw": True, "stream": True, **options}, lines),
        file("/api/chat", {"messages": history, "format": "json"}, line(True, message={"content": "{}"})),
    )
    assert (
        await player.post("/v1/completions", prompt="Once", temperature=0, max_tokens=9, stream=stream)
    ).content == "Upon"
    body = {"messages": [*HI, called("z"), tool_result("z")], "response_format": {"type": "json_object"}}
    assert (await player.chat(**body, stream=stream)).content == "{}"


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        (
            {"status_code": 400, "message": "400 - ...", "body": {"message": "Bad seed.", "param": "seed"}},
            400,
            "Bad seed.",
        ),
        ({"status_code": 400, "body": {"error": {"message": "Bad seed."}}}, 400, "Bad seed."),
        ({"status_code": 404, "message": "No such model.", "body": None}, 502, "No such model."),
        ({"category": "unknown", "message": "Connection error."}, 502, "Connection error."),
        (None, 502, "It broke."),
    ],
)
async def test_a_recorded_exception_is_an_error(serve, data, status, words):
    exception = {"is_exception": True, "exception_data": data, "exception_message": "It broke."}
    reply = await (await serve(file(CHAT, {"messages": HI}, None, **exception))).chat()
    assert reply.status == status
    assert words in reply.error["message"]


async def test_an_exception_in_mid_stream_comes_after_the_text(serve):
    text = file(
        CHAT, {"messages": HI, "stream": True}, [delta(content="On")], is_exception=True, exception_message="Gone."
    )
    reply = await (await serve(text)).chat(stream=True)
    assert (reply.content, reply.error["message"], reply.done) == ("On", "The backend failed: Gone.", False)


async def test_model_lists_are_listed_and_other_recordings_passed_over(serve, studio):
    search = json.dumps({"request": {"provider": "search", "kwargs": {}}, "response": {"body": dumped(content="x")}})
    await serve(
        file("/v1/models", {}, [dumped(id="first", object="model")]),
        file("/api/tags", {}, dumped(models=[{"model": "second:1b"}])),
        file("/api/ps", {}, dumped(models=[{"model": "loaded"}])),
        file(CHAT, {"messages": HI}, whole("Hello.")),
        search,
    )
    listing = await (await studio.player()).send("GET", "/v1/models")
    assert [model["id"] for model in listing.json["data"]] == ["first", MODEL, "second:1b"]


async def test_a_file_that_is_cut_off_is_known_by_its_request(serve):
    reply = await (await serve(file(CHAT, {"messages": HI}, whole("Hello."))[:-200])).chat()
    assert reply.error["message"].startswith("The recording of this request, 0.json, is cut off")
