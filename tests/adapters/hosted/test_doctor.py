"""`weir doctor` on a vendor's API."""

import json

import pytest

from gateway.commands.doctor import doctor
from gateway.config import load
from tests.adapters.hosted import newest
from tests.adapters.hosted.vendors import KEY, claude, compatible, response, said
from tests.harness import answer, fail, say

EVEN = '{"even": true}'


class Gpt(newest.Gpt):
    def reply(self, path, body):
        if body.get("max_completion_tokens") == 16:
            return say("Once", "length")
        if "response_format" in body:
            return compatible(text=EVEN)
        return response(said(newest.ANSWER)) if "23 degrees" in json.dumps(body) else super().reply(path, body)


class Claude(newest.Claude):
    def reply(self, path, body):
        text = json.dumps(body)
        if "get_weather" in text and "23 degrees" not in text:
            return super().reply(path, body)
        block = {"type": "text", "text": EVEN if "JSON" in text else newest.ANSWER}
        return claude([block], "max_tokens" if body["max_tokens"] == 16 else "end_turn")


async def examine(rig, capsys, kind, model, vendor, as_json=True):
    backend = await rig.backend(vendor)
    config = {
        "backends": {"b": {"type": kind, "url": backend.url, "api_key": KEY}},
        "models": {"m": {"targets": [{"backend": "b", "model": model}]}},
    }
    status = await doctor(load.from_data(config), [], as_json)
    out = capsys.readouterr().out
    return status, json.loads(out)[0] if as_json else out


@pytest.mark.parametrize(
    ("kind", "model", "mock", "words"),
    [("azure", "production", Gpt, "Function tools"), ("anthropic", "claude-saga", Claude, "Invalid `signature`")],
)
async def test_an_unknown_model_passes_and_its_refusals_are_shown(rig, capsys, kind, model, mock, words):
    status, diagnosis = await examine(rig, capsys, kind, model, mock())
    assert [finding for finding in diagnosis["findings"] if finding["verdict"] == "broken"] == []
    assert (status, len(diagnosis["findings"])) == (0, 14)
    assert any(words in refusal for refusal in diagnosis["cured"])


async def test_a_refusal_in_new_words_is_a_broken_check(rig, capsys):
    class Changed(Gpt):
        def refusal(self, path, body):
            reasons = body.get("reasoning", {}).get("effort") == "low"
            return fail(400, "Not so.") if reasons else super().refusal(path, body)

    status, table = await examine(rig, capsys, "azure", "production", Changed(), as_json=False)
    assert status == 1
    assert "reasoned call broken Not so." in " ".join(table.split())
    assert "reasoning sent back" not in table
    assert "Got round: Function tools" in table


async def test_an_embedding_model_whose_vendor_forbids_chats(rig, capsys):
    async def embedder(request, body):
        vectors = answer({"data": [{"embedding": [1]}], "usage": {"prompt_tokens": 2}})
        refusal = fail(403, "You are not allowed to sample from this model")
        return await (vectors if "input" in body else refusal)(request, body)

    status, diagnosis = await examine(rig, capsys, "openai", "text-embedding-3-small", embedder)
    assert (status, [finding["check"] for finding in diagnosis["findings"]]) == (0, ["embeddings"])
