import re

import pytest
import yaml

from gateway.config import load
from gateway.config.source import ConfigError

GOOD = """\
# Café
listen: 127.0.0.1:9000
backends:
  gpu:
    type: vllm
    url: http://127.0.0.1:8000
models:
  chat:
    targets:
      - backend: gpu
        model: 3.10
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "weir.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load.from_file((tmp_path / "weir.yaml").relative_to(tmp_path))

    return read


def with_backend_line(line):
    return GOOD.replace("models:", f"    {line}\nmodels:")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(read, encoding, newline):
    config = read(GOOD.replace("chat:", "modèle-€:").replace("\n", newline).encode(encoding))
    assert (config.listen, config.models["modèle-€"].targets[0].model) == ("127.0.0.1:9000", "3.10")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_that_is_not_utf_8_is_warned_of_by_its_line(read, log, newline):
    text = GOOD.replace("chat:", "café:").replace("\n", newline)
    read(text.encode())
    assert log == []
    read(text.encode().replace(b"backends:", b"backends:  # \xe9"))
    assert [(line["log_level"], line["file"], line["line"]) for line in log] == [("warning", "weir.yaml", 3)]


def test_a_secret_that_is_not_utf_8_is_warned_of_without_its_text(read, log, tmp_path):
    (tmp_path / "name").write_bytes("modèle".encode("cp1252"))
    assert read(GOOD.replace("3.10", "${file:name}")).models["chat"].targets[0].model == "modèle"
    assert [(line["file"], line["line"]) for line in log] == [("name", 1)]
    assert "mod" not in str(log)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("listen", "listne"), "2: `listne` is not a known key. Did you mean 'listen'?"),
        (with_backend_line("apikey: x"), "7: `backends.gpu.apikey` is not a known key. Did you mean 'api_key'?"),
        (with_backend_line("num_ctx: 1"), "7: `backends.gpu.num_ctx` is not a known key. The keys here are type, url"),
        (
            GOOD.replace("vllm", "vLLM"),
            "5: `backends.gpu.type` names 'vLLM', which is not a type of backend. Did you mean 'vllm'?",
        ),
        (
            GOOD.replace("backend: gpu", "backend: gpv"),
            "10: `models.chat.targets[0].backend` names 'gpv', which is not under `backends`. Did you mean 'gpu'",
        ),
        (
            GOOD + "        profile: lama-3",
            "12: `models.chat.targets[0].profile` names 'lama-3', which is not a profile. Did you mean 'llama-3'?",
        ),
        (
            GOOD + "repairs: {end_of_trun: off}",
            "12: `repairs.end_of_trun` names 'end_of_trun', which is not a repair. Did you mean 'end_of_turn'?",
        ),
        (
            GOOD + "repairs: {end_of_turn: observed}",
            "12: `repairs.end_of_turn` names 'observed', which is not a mode. Did you mean 'observe'?",
        ),
        (GOOD + "timeouts: {idle: 30s}", "12: `timeouts.idle` must be a plain number"),
        (GOOD + "timeouts: {idle: 0}", "12: `timeouts.idle` must be greater than 0."),
        (GOOD + "limits: {body_bytes: big}", "12: `limits.body_bytes` must be a size"),
        (GOOD + "profiles: {x: {models: '('}}", "12: `profiles.x.models` is not a regular expression"),
        (GOOD + "tokenizer: no.tiktoken", "12: `tokenizer` names no.tiktoken, which is not a file."),
        (GOOD.replace("    url: http://127.0.0.1:8000\n", ""), "4: `backends.gpu.url` is required."),
        (GOOD.replace("http://", "ftp://"), "6: `backends.gpu.url` must be an http or https URL"),
        (GOOD.replace(":9000", ":99000"), "2: `listen` must be HOST:PORT"),
        (GOOD.replace("      - ", "        "), "9: `models.chat.targets` must be a list."),
        (GOOD.replace("chat:", "'a*b':"), "8: `models.a*b` may have * only at its end."),
        (with_backend_line("type: openai"), "7: the key 'type' is given twice, here and on line 5."),
        (
            with_backend_line("api_key: ${WEIR_UNSET}"),
            "7: `backends.gpu.api_key` uses the environment variable WEIR_UNSET, which is not set.",
        ),
        (with_backend_line("api_key: ${OPEN"), "7: `backends.gpu.api_key` has a variable that is not ${NAME}"),
        (with_backend_line("api_key: “sk-1”"), "7: `backends.gpu.api_key` may hold only printable ASCII"),
        (GOOD.replace("    type", "\ttype"), "5: this is not valid YAML"),
        (GOOD + "x: \x00", "12: this line has a control character, U+0000."),
        (GOOD + "x: &a [*a]", " this is nested too deeply, or an alias contains itself."),
        (GOOD + "store: {prefix:secret}", "12: the colon after 'prefix' needs a space after it."),
        (GOOD + "store: {redis: 'redis://a:99999'}", "12: `store.redis` must be a Redis URL"),
        (GOOD + "store: {redis: 'redis://a?timeuot=1'}", "12: `store.redis` must be a Redis URL"),
        (GOOD + "store: {redis: 'redis://a/1', cluster: true}", "12: `store.redis` must name a host, and no database"),
        (GOOD + "tokenizer: ~nobody-here/x", "12: `tokenizer` names ~nobody-here/x"),
        (GOOD + "profiles: {x: {models: 'a{99999999999999999999}'}}", "12: `profiles.x.models` is not a regular"),
        ("", "1: the file must be a mapping"),
        (
            "backends: {e: {type: local}}\nmodels: {'*': {targets: [{backend: e}]}}",
            "2: `models.*.targets[0]` needs a `model`",
        ),
    ],
    ids=lambda value: value[:40] if value[:1].isdigit() else "",
)
def test_a_mistake_gets_its_place_and_one_sentence(read, text, message):
    with pytest.raises(ConfigError) as mistake:
        read(text)
    assert str(mistake.value).startswith(f"weir.yaml:{message}")
    assert "\n" not in str(mistake.value)


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("headers: {a: ${KEY}, b: sk-secret}", "in quotes"),
        ("api_key:\u00a0sk-secret\n    a: b", "non-breaking"),
        ("*: sk-secret", 'quotes: "*"'),
        ('url: "C:\\sk-secret\\models"', "single quotes"),
    ],
)
def test_broken_yaml_gets_a_hint_and_is_not_quoted(read, line, hint):
    with pytest.raises(ConfigError, match=re.escape(hint)) as mistake:
        read(with_backend_line(line))
    assert "secret" not in str(mistake.value)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${KEY}", "a: #b"),
        ("x${KEY:-no}y", "xa: #by"),
        ("${UNSET_KEY:-c:-d}", "c:-d"),
        ("${EMPTY:-e}", "e"),
        ("${EMPTY}", ""),
        ("$${KEY}$", "${KEY}$"),
        ("007", "007"),
    ],
)
def test_variables_are_put_in_as_text(read, monkeypatch, written, meant):
    monkeypatch.setenv("KEY", "a: #b")
    monkeypatch.setenv("EMPTY", "")
    assert read(with_backend_line(f"api_key: {written}")).backends["gpu"].api_key.get_secret_value() == meant


def test_values_take_their_types_from_the_schema(read):
    config = read(
        GOOD
        + "timeouts: {idle: '${UNSET_IDLE:-1.5}'}\nlimits: {body_bytes: 2MiB}"
        + "\nrepairs: {role: OFF, usage: true}\nretries:"
    )
    assert (config.timeouts.idle, config.limits.body_bytes, config.retries.count) == (1.5, 2 << 20, 2)
    assert config.repairs == {"role": "off", "usage": "on"}


def test_anchors_can_be_merged(read):
    config = read(GOOD.replace("  gpu:", "  gpu: &gpu").replace("models:", "  two: {<<: *gpu, url: 'two:1'}\nmodels:"))
    assert (config.backends["two"].type, config.backends["two"].url) == ("vllm", "http://two:1")


def test_the_shown_config_has_no_secret_and_reads_back(read):
    secrets = with_backend_line("api_key: SECRET1\n    headers: {X-Key: SECRET2}")
    shown = load.show(read(secrets.replace("127.0.0.1:8000", "SECRET5:SECRET3@127.0.0.1:8000?t=SECRET4")))
    assert "SECRET" not in shown
    assert yaml.safe_load(shown)["timeouts"]["connect"] == 5
    assert read(shown).models == read(GOOD).models


MISTAKES = """\
listen: 0.0.0.0:4000
backends:
  gpu:
    type: vlm
    api_base: http://127.0.0.1:8000
  odd: {type: unheard-of, region: x}
  bare: http://127.0.0.1:8000
models:
  flat: {backend: gpu}
  chat:
    on_overflow: flat
    targets: [{backend: gpv}, {backend: odd}, {backend: bare}]
keys:
  app: sk-1
  other: {secret: sk-2, models: [flat], budget: {money: 1, per: day}}
"""


def test_no_mistake_hides_another_or_makes_one_up(read):
    with pytest.raises(ConfigError) as raised:
        read(MISTAKES)
    assert re.findall(r":\d+: `(\S+)`", str(raised.value)) == [
        "backends.gpu.type",
        "backends.gpu.api_base",
        "backends.odd.type",
        "backends.bare",
        "models.flat.backend",
        "models.chat.targets[0].backend",
        "keys.app",
    ]
    assert "`targets: [{backend: gpu, model: NAME}]`" in str(raised.value)
