"""JSON in a wrapping, replies that run away, and replies that are worth asking for again."""

import json
import socket
import tracemalloc
from itertools import count
from types import SimpleNamespace

import pytest

from normalizers.events import CallDelta, Extra, Finish, Reasoning, Refusal, Start, Text, Usage
from normalizers.repairs import Repair
from normalizers.reply import validation
from tests.normalizers.replies import CALL, OSLO, TOOLS, Heard, framed, hear, run, stages

JSON = {"response_format": {"type": "json_object"}}
VALUE = '{"a": ["}", 1]}'
KM = {"type": "object", "properties": {"km": {"type": "integer"}}, "required": ["km"]}


def schema(body, **more):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": body, **more}}}


class TestWrapping:
    @pytest.mark.parametrize(
        "form",
        ["```json\n%s\n```", "Sure [1]:\n\n%s\n\nMore?", "%s\nHope that helps.", 'Not {"b": 1} but\n```\n%s\n```'],
    )
    def test_goes(self, form):
        assert hear(form % VALUE, **JSON) == Heard(VALUE, repairs="json_wrapping")

    def test_goes_after_reasoning_and_round_a_list(self):
        heard = hear("<think>{}</think>Here: [1].", **schema({"type": "array"}))
        assert heard == Heard("[1]", "{}", repairs="json_wrapping reasoning_tags")

    @pytest.mark.parametrize(
        "text",
        [
            f"\n {VALUE} \n",
            f"[{VALUE}]",
            json.dumps(f"see {VALUE}"),
            json.dumps({"readme": "```json\n{}\n```"}),
            "I cannot fill in {river} here.",
            "{river} is unknown.",
            f"Either {VALUE} or {VALUE}.",
            f"{VALUE}\n{VALUE}",
            f'{VALUE}, "b": 2}}',
            f'```json\n{{"whole": {VALUE}, "cut": ',
            f"Here: {{'b': {VALUE}}}",
        ],
    )
    def test_with_no_single_value_in_it_the_text_stays(self, text):
        assert hear(text, **JSON) == Heard(text)

    @pytest.mark.parametrize("setup", [{}, JSON | {"profile": "closed"}, JSON | {"modes": {"json_wrapping": "off"}}])
    def test_stays_unless_the_repair_is_armed(self, setup):
        assert hear(f"```\n{VALUE}\n```", **setup) == Heard(f"```\n{VALUE}\n```")

    def test_can_be_observed(self):
        heard = hear(f"So: {VALUE}.", modes={"json_wrapping": "observe"}, **JSON)
        assert heard == Heard(f"So: {VALUE}.", observed="json_wrapping")

    def test_words_before_a_call_stay(self):
        heard = hear(f"With {VALUE}: {CALL}", tools=TOOLS, **JSON)
        assert heard == Heard(f"With {VALUE}:", calls=[OSLO], repairs="text_tool_call")

    def test_a_value_that_begins_the_answer_flows(self):
        assert stages(**JSON)[0].feed([Start(0), Text(0, '{"a": "b')])[1:] == [Text(0, '{"a": "b')]


def at_any_size(text, kind=Text, **setup):
    chunkings = ([kind(0, text[at : at + size]) for at in range(0, len(text), size)] for size in (7, 1000, len(text)))
    first, *others = (run(framed(chunks), **setup) for chunks in chunkings)
    assert others == [first, first]
    return first


class TestRunaway:
    LOOP = "I should look at that file once more. "

    @pytest.mark.parametrize(("start", "finish"), [(VALUE, "stop"), ('{"a": 1,', "length"), ("", "length")])
    def test_whitespace_under_a_format_is_cut(self, start, finish):
        heard = at_any_size(start + "\n   " * 2048, **JSON)
        assert (heard.content.strip(), heard.finish, heard.repairs) == (start, finish, "runaway")
        assert len(heard.content) == len(start) + 2048

    @pytest.mark.parametrize("passage", ["!", "你好", LOOP, " ".join(map(str, range(1000)))])
    def test_a_passage_that_repeats_is_cut(self, passage):
        heard = at_any_size("Well. " + passage * (30_000 // len(passage)))
        assert (heard.finish, heard.repairs) == ("length", "runaway")
        assert 2000 < len(heard.content) < 25_000

    def test_so_is_reasoning(self):
        assert at_any_size(self.LOOP * 800, Reasoning).finish == "length"

    def test_the_backend_is_then_no_longer_needed(self):
        pipeline, _ = stages()
        pipeline.feed([Text(0, self.LOOP * 800)])
        assert pipeline.cut

    @pytest.mark.parametrize(
        ("text", "setup"),
        [
            (LOOP * 400, {}),
            ("".join(f"Row {number}: the same words.\n" for number in range(1500)), {}),
            (" ".join(map(str, range(2500))) * 3, {}),
            (" " * 5000 + "a", {}),
            ('{"a":' + f"{' ' * 2000}1" + " " * 2000 + "}", JSON),
            (LOOP * 800, {"ignore_eos": True}),
            (LOOP * 800, {"min_tokens": 9000}),
            (LOOP * 800, {"profile": "closed"}),
        ],
        ids=range(8),
    )
    def test_leaves_a_lookalike(self, text, setup):
        assert at_any_size(text, **setup) == Heard(text)

    def test_can_be_observed(self):
        text = self.LOOP * 800
        assert at_any_size(text, modes={"runaway": "observe"}) == Heard(text, observed="runaway")


def doubted(*steps, finish="stop", **setup):
    pipeline, _ = stages(**setup)
    doubt = pipeline.doubt(pipeline.feed(framed(steps, finish)) + pipeline.close())
    return doubt and doubt.repair


class TestDoubts:
    def test_a_reply_with_nothing_in_it(self):
        assert doubted() == doubted("<|im_end|>", Usage(5, 1)) == Repair.EMPTY_REPLY
        assert doubted(stop="END", finish=Finish(0, "stop", natural=True)) == Repair.EMPTY_REPLY

    @pytest.mark.parametrize(
        ("steps", "setup"),
        [
            ([" "], {}),
            ([Reasoning(0, "Hm.")], {}),
            ([Extra(0, "message", {"audio": {"data": "AAAA"}})], {"finish": None}),
            ([], {"finish": "length"}),
            ([], {"stop": "END"}),
            (["END"], {"stop": "END", "profile": "qwen3"}),
            ([], {"prompt": "x = 1"}),
            ([], {"modes": {"empty_reply": "observe"}}),
        ],
    )
    def test_but_not_one_that_has_its_reasons(self, steps, setup):
        assert doubted(*steps, **setup) is None

    @pytest.mark.parametrize("text", ['{"km": "far"}', "{}", "It is far."])
    def test_an_answer_that_breaks_a_strict_schema(self, text):
        assert doubted(text, **schema(KM, strict=True)) == Repair.STRICT_SCHEMA
        assert doubted(text, **schema(KM)) is None
        assert doubted(text, finish="length", **schema(KM, strict=True)) is None

    @pytest.mark.parametrize("step", ['{"km": 3}', '```json\n{"km": 3}\n```', Refusal(0, "No.")])
    def test_but_not_one_that_keeps_to_it_or_declines(self, step):
        assert doubted(step, **schema(KM, strict=True)) is None

    @pytest.mark.parametrize(
        ("arguments", "strict", "doubt"), [("{}", True, 1), ('{"km": 1}', True, 0), ("{}", False, 0)]
    )
    def test_a_call_that_breaks_a_strict_tools(self, arguments, strict, doubt):
        tools = [{"type": "function", "function": {"name": "go", "parameters": KM, "strict": strict}}]
        assert doubted(CallDelta(0, 0, "a", "go", arguments), tools=tools) == (Repair.STRICT_SCHEMA if doubt else None)


def breaks(value, schema):
    return validation.any_breaks([(json.dumps(value), schema)])


DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {"type": "null"}}


@pytest.mark.parametrize(
    "faulty",
    [
        {"type": "string", "pattern": "^(a+)+$"},
        {"$ref": "#"},
        {"$ref": "urn:elsewhere"},
        {"type": 7},
        {"$ref": "#/$defs/d0", "$defs": DOUBLING, "$schema": "http://json-schema.org/draft-07/schema#"},
    ],
)
def test_a_faulty_or_costly_schema_proves_nothing(faulty):
    assert not breaks("a" * 60 + "!", faulty)


@pytest.mark.parametrize(
    ("value", "fitting"),
    [
        ("a", {"oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]}),
        ("a", {"not": {"pattern": "^b"}}),
        ("a", {"if": {"pattern": "^b"}, "then": {"type": "integer"}}),
        (0.07, {"multipleOf": 0.01}),
    ],
)
def test_a_keyword_that_is_not_checked_makes_no_breach(value, fitting):
    assert not breaks({"a": value}, {"properties": {"a": fitting}})


@pytest.mark.parametrize(
    "broken",
    [
        KM | {"unevaluatedProperties": False},
        {"pattern": "^(a+)+$", "$id": "urn:own", "$ref": "#/$defs/km", "$defs": {"km": KM}},
        {"oneOf": [KM, {"type": "null"}]},
    ],
)
def test_nor_does_it_hide_one(broken):
    assert breaks({}, broken)
    assert not breaks({"km": 1}, broken)


def test_a_schema_that_the_library_ships_is_not_followed():
    """Its `uniqueItems` would compare every two members."""
    assert not breaks({"enum": [{}, {}]}, {"$ref": "http://json-schema.org/draft-04/schema#"})


def test_the_errors_of_branches_are_not_kept(monkeypatch):
    monkeypatch.setattr(validation, "MAX_SECONDS", 60)
    assert breaks(1, {"type": "string"})  # The library is loaded.
    tracemalloc.start()
    assert breaks("a" * 50_000, {"anyOf": [False] * 500})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5_000_000


@pytest.mark.parametrize(
    "answers",
    [[("[" + "0, " * 1000 + '"a"]', {"items": {"type": "integer"}})], [('{"km": 1}', KM)] * 1000 + [("{}", KM)]],
    ids=["one answer", "many"],
)
def test_one_deadline_holds_for_the_whole_reply(answers, monkeypatch):
    milliseconds = count()
    monkeypatch.setattr(validation, "time", SimpleNamespace(thread_time=lambda: next(milliseconds) / 1000))
    assert not validation.any_breaks(answers)


def test_a_schemas_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert not breaks(1, {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"})
        with pytest.raises(BlockingIOError):
            server.accept()
