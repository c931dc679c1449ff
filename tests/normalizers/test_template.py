"""Formats are learned from templates whose markers no profile knows."""

from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from normalizers.dialects import markup
from normalizers.dialects.catalog import DIALECTS
from normalizers.dialects.derive import derive
from normalizers.dialects.grammar import Call
from normalizers.dialects.probes import PROBES
from normalizers.needs import Need
from normalizers.profiles.families import GENERIC, PROFILES
from normalizers.profiles.profile import Thinking
from tests.normalizers.replies import NOW, OSLO, TOOLS, WAIT, Heard, framed, run, tool
from tests.normalizers.templates import INVENTED, WORDS, Template, learned

PLAN = tool("plan-trip", code="string", text="string", ok="boolean", stops="array", boat="object")
AWKWARD = (
    "plan-trip",
    {"code": "007", "text": 'Ann\'s "å"\n  if a < b:\\', "ok": False, "stops": ["A", "B"], "boat": {"crew": 1.5}},
)


@cache
def profile_of(template):
    return learned(template.render).before(GENERIC)


def heard(template, text, **setup):
    text = text.removeprefix(template.thought[0]) if template.opens_thought else text
    setup = {"profile": profile_of(template), "tools": [*TOOLS, PLAN], "opened": template.opens_thought} | setup
    whole = run(framed([text]), **setup)
    assert run(framed(text), **setup) == whole
    return whole


@pytest.mark.parametrize("template", INVENTED.values(), ids=INVENTED)
class TestInvented:
    @pytest.mark.parametrize(
        ("content", "calls"), [("Four.", []), ("", [NOW]), ("", [AWKWARD]), ("Looking.\n", [OSLO, NOW, WAIT])]
    )
    def test_a_turn_is_read_back(self, template, content, calls):
        reasoning = "Hm." if template.thought[0] else ""
        got = heard(template, template.turn(content, reasoning, calls))
        assert (got.content.strip(), got.reasoning, got.calls) == (content.strip(), reasoning, calls)

    def test_lookalikes_are_no_calls(self, template):
        template = replace(template, opens_thought=False)
        call = template.turn(calls=[OSLO])
        for text in (f"~~~\n{call}\n~~~", call.replace("wx", "rm"), call[: call.index("Oslo") + 2]):
            assert heard(template, text).calls == []

    def test_what_weir_writes_in_it_is_read_back(self, template):
        dialect = learned(template.render).dialects[0]
        template = replace(template, opens_thought=False)
        assert heard(template, dialect.write([Call(*OSLO), Call(*NOW, 1)])).calls == [OSLO, NOW]


def test_the_frame_is_learned():
    template = INVENTED["object"]
    found = learned(template.render)
    assert (found.thinking, found.result) == (Thinking("<mull>", ("</mull>",)), "<r>{content}</r>")
    assert heard(template, "<|as|>assistant\nHi.<|over|>\nMore") == Heard("Hi.", repairs="end_of_turn role_header")


@pytest.mark.parametrize("end", ["</turn>", "[End]", "{end}", "(over)", "**User:**", "==end=="])
def test_an_end_marker_that_is_ordinary_text_counts_only_at_the_very_end(end):
    template = replace(INVENTED["object"], end=end)
    assert heard(template, f"A {end} b{end}") == Heard(f"A {end} b", repairs="end_of_turn")


@pytest.mark.parametrize("form", ["|%s|", "\\%s;", "@%s:", "¡%s!", "__%s__", "-=%s=-"])
@pytest.mark.parametrize("opens_thought", [False, True])
def test_markers_of_an_unknown_shape_never_turn_an_answer_into_reasoning(form, opens_thought):
    thought = (form % "hm", form % "/hm")
    template = Template(form % "go" + "{{name}} {{args|json}}", thought=thought, opens_thought=opens_thought)
    got = heard(template, template.turn("Four.", "Hm."))
    assert (got.content, got.reasoning) == ("Four.", "Hm.")


def test_a_form_with_no_marker_must_be_the_whole_reply():
    template = Template('{"op": "{{name}}", "with": {{args|json}}}', between="\n")
    call = template.turn(calls=[OSLO])
    assert heard(template, call).calls == [OSLO]
    assert heard(template, f"Like {call}") == Heard(f"Like {call}")


@pytest.mark.parametrize("form", ["({{name}}ARGS)", "@{{name}}(ARGS)", "/{{name}}ARGS\n"])
def test_so_must_one_that_is_only_a_name_and_a_little_punctuation(form):
    template = Template(form, " {{k}}={{v|json}}", between="\n")
    call = template.turn(calls=[NOW])
    assert heard(template, call).calls == [NOW]
    assert heard(template, f"Do it {call}") == Heard(f"Do it {call}")


def test_a_known_dialect_that_writes_the_same_is_put_first():
    template = Template(
        "<seed:tool_call><function={{name}}>ARGS</function></seed:tool_call>",
        "<parameter={{k}}>{{v|bare}}</parameter>",
    )
    profile = learned(template.render).before(PROFILES["llama-3"])
    assert profile.dialects == (DIALECTS["seed_xml"], *PROFILES["llama-3"].dialects)


def test_a_dialect_that_misreads_its_own_sample_does_not_count():
    lossy = Template("<|f|>{{name}}ARGS<|/f|>", "<|k|>{{k}}<|v|>{{v|bare|replace('\n', ' ')}}<|/v|>")
    assert learned(lossy.render).dialects == ()


@pytest.mark.parametrize("splits", [True, False])
def test_reasoning_that_only_the_prompt_opens_needs_proof_of_its_closer(splits):
    def render(chat):
        turns = [m | {"content": m["content"].split("</mull>" if splits else "\0")[-1]} for m in chat["messages"]]
        return Template("").render(chat | {"messages": turns}) + "<mull>\n"

    assert learned(render).thinking == (Thinking("<mull>", ("</mull>",)) if splits else None)


def test_reasoning_behind_a_switch_is_found():
    def render(chat):
        on = chat.get("chat_template_kwargs", {}).get("enable_thinking")
        return (INVENTED["object"] if on else replace(INVENTED["object"], thought=("", ""))).render(chat)

    assert learned(render).thinking.opener == "<mull>"


def test_a_template_that_drops_the_second_call_needs_single_calls():
    def render(chat):
        turns = [m | {"tool_calls": m["tool_calls"][:1]} if "tool_calls" in m else m for m in chat["messages"]]
        return INVENTED["tags"].render(chat | {"messages": turns})

    profile = learned(render).before(GENERIC)
    assert Need.SINGLE_CALLS in profile.needs
    assert run(framed([INVENTED["tags"].turn(calls=[OSLO])]), profile=profile, tools=TOOLS).calls == [OSLO]


@pytest.mark.parametrize("filler", ["<", "<a>", "{", "⟦", "@@", "a\n", "zqfirst", "zqworth"])
def test_of_a_huge_rendering_only_the_start_is_looked_at(filler, monkeypatch):
    looked_at, atoms = [], markup.atoms
    monkeypatch.setattr(markup, "atoms", lambda text: looked_at.append(len(text)) or atoms(text))
    huge = replace(INVENTED["tags"], call=INVENTED["tags"].call + "%s")
    assert learned(lambda chat: huge.render(chat).replace("%s", filler * 500_000)).dialects == ()
    assert sum(looked_at) < 500_000


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.sampled_from(list(INVENTED.values())), st.sampled_from(WORDS), st.sampled_from(["", *WORDS]), st.booleans())
def test_no_mangled_template_breaks_the_study_or_a_plain_reply(template, old, new, doubled):
    found = learned(lambda chat: template.render(chat).replace(old, new + old if doubled else new))
    profile = found.before(GENERIC) if found else GENERIC
    assert run(framed(["Four."]), profile=profile, tools=TOOLS) == Heard("Four.")


def test_samples_that_make_no_sense_give_no_dialect():
    assert derive({}) == derive(dict.fromkeys(PROBES, "zqfirst zqa")) == ()
