"""Writes `docs/reference/parameters.md` from the adapters' tables."""

from pathlib import Path

from adapters.anthropic import request as anthropic
from adapters.bedrock import embeddings as bedrock_embeddings
from adapters.bedrock import request as bedrock
from adapters.gemini import embeddings as gemini_embeddings
from adapters.gemini import request as gemini
from adapters.ollama import request as ollama
from adapters.openai import responses_request
from adapters.openai.presets import PRESETS

PATH = Path(__file__).parents[3] / "docs/reference" / "parameters.md"
_EMBEDDING_ONLY = ("input", "dimensions", "encoding_format")
_OPENING = """\
# Parameters

What becomes of each parameter on each backend. `python -m tests.adapters.hosted.parameter_page` writes this page
from the tables that the adapters run on.

| Entry | Meaning | Repair |
|---|---|---|
| sent, `a.name`, translated | The backend gets it, under that name or in its own form | None |
| at most | A larger value is lowered | `value_adjusted` |
| the first | weir keeps the other stop strings, and blank ones, to itself, and enforces them all | `stop_withheld` |
| renamed | The host knows it by another name | `field_renamed` |
| by weir | weir sees to it, and the backend is not told | None |
| dropped | The backend cannot honour it, and the answer means the same without it | `field_dropped` |
| **refused** | The answer would be another: 400 `unsupported_parameter`, before any call | |

A value that asks for nothing, such as `n: 1`, `logprobs: false` or a penalty of 0, is never refused or reported.
Some models take less than their backend does: see [hosted.md](hosted.md#what-depends-on-the-model).
"""


def _rows(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _names(names):
    return ", ".join(f"`{name}`" for name in names)


def _grouped(pairs):
    groups = {}
    for name, rule in pairs:
        groups.setdefault(rule, []).append(name)
    return groups.items()


def _table(tables, keep=lambda name: True):
    names = filter(keep, sorted({name for table in tables for name in table.rules}))
    groups = _grouped((name, tuple(str(table.rule(name)) for table in tables)) for name in names)
    rows = [[_names(group), *rules] for rules, group in groups]
    others = ["Any other", *(str(table.others) for table in tables)]
    return _rows(["Parameter", *(table.server for table in tables)], [*rows, others])


def _rules(rules):
    groups = _grouped((name, str(rule)) for name, rule in rules.items() if str(rule) != "sent")
    return "; ".join(f"{_names(sorted(names))}: {rule}" for rule, names in groups)


def _hosts():
    for name, preset in PRESETS.items():
        yield [f"`{name}`", "All", _rules(preset.rules)]
        for pattern, rules in preset.by_model.items():
            yield [f"`{name}`", "`{}`".format(pattern.replace("|", r"\|")), _rules(rules)]


def page():
    chat = [
        anthropic.PARAMETERS,
        gemini.PARAMETERS,
        bedrock.PARAMETERS,
        ollama.PARAMETERS,
        responses_request.PARAMETERS,
    ]
    embeddings = [gemini_embeddings.PARAMETERS, bedrock_embeddings.TITAN, bedrock_embeddings.COHERE]
    return "\n".join(
        [
            _OPENING,
            "## Backends with a protocol of their own\n",
            _table(chat, lambda name: name not in _EMBEDDING_ONLY),
            "## Their embeddings\n",
            _table(embeddings),
            "## Hosts that speak OpenAI's protocol\n",
            "Any parameter of a chat that is not named here is sent. `azure` follows `openai`.\n",
            _rows(["Type", "Models", "Parameters"], _hosts()),
            "### Their addresses and keys\n",
            _rows(
                ["Type", "`url`", "Key variable"],
                ([f"`{n}`", f"`{p.url}`", f"`{p.key_variable}`"] for n, p in PRESETS.items()),
            ),
        ]
    )


if __name__ == "__main__":
    PATH.write_text(page(), "utf-8")
