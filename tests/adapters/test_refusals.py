"""A refusal that names its cure is cured, and what worked is remembered."""

import pytest

from adapters.refusals import Refusal
from adapters.vllm import VLLM
from normalizers.needs import Quirk, values_of
from tests.harness import fail, say


def sent(weir, field):
    return [seen.body.get(field) for seen in weir.backend.requests]


@pytest.mark.parametrize(("once", "marks"), [(False, ["", "a", "ab", "ab"]), (True, ["", "a", "ab", ""])])
async def test_an_adapters_own_cures_are_tried_in_turn(rig, monkeypatch, once, marks):
    def marked(self, request, repairs):
        return request.changed(marks="".join(sorted(values_of("mark", request.needs))))

    monkeypatch.setattr(VLLM, "refusals", [Refusal("unmarked", Quirk("mark", value, once)) for value in "ab"])
    monkeypatch.setattr(VLLM, "_fit", marked)
    weir = await rig.weir(fail(400, "It is unmarked."), fail(400, "It is unmarked."), say("Hello."))
    assert [(await weir.chat()).content for _ in range(2)] == ["Hello."] * 2
    assert sent(weir, "marks") == marks


@pytest.mark.parametrize(
    ("asked", "words", "instead"),
    [
        ("xhigh", "reasoning_effort: Input should be 'low', 'medium' or 'high'", "high"),
        ("none", "'reasoning_effort' does not support 'none'. Supported values are: 'medium' and 'high'.", "medium"),
        ("minimal", "Unsupported value: 'reasoning_effort' does not support 'minimal' with this model.", "low"),
    ],
)
async def test_a_refused_effort_becomes_the_nearest(rig, asked, words, instead):
    weir = await rig.weir(fail(400, words), say("Hello."))
    assert (await weir.chat(reasoning_effort=asked)).repairs == ["value_adjusted"]
    await weir.chat(reasoning_effort=asked)
    assert (await weir.chat(reasoning_effort="high")).repairs == []
    assert sent(weir, "reasoning_effort") == [asked, instead, instead, "high"]


async def test_an_error_that_names_no_level_changes_no_effort(rig):
    weir = await rig.weir(fail(400, "reasoning_effort cannot be used with beam search"))
    assert ((await weir.chat(reasoning_effort="low")).status, len(weir.backend.requests)) == (400, 1)
