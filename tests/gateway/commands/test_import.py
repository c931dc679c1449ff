"""`weir import`, and what `weir check` says of a config that came from elsewhere."""

import re
from pathlib import Path

import pytest
import yaml

from gateway import cli
from gateway.commands.litellm.command import import_config
from gateway.config import load
from gateway.config.source import ConfigError
from gateway.config.values import hashed

SAMPLE = Path(__file__).with_name("litellm.yaml")


@pytest.fixture
def imported(tmp_path, capsys, monkeypatch):
    """The config as weir loads it, and the notes."""

    def imported(path):
        for name in ("CLAUDE_KEY", "LITELLM_MASTER_KEY", "OPENAI_API_KEY"):
            monkeypatch.setenv(name, f"value-of-{name}")
        if not isinstance(path, Path):
            (tmp_path / "old.yaml").write_text(yaml.safe_dump(path))
            path = tmp_path / "old.yaml"
        import_config(path)
        said = capsys.readouterr()
        (tmp_path / "weir.yaml").write_text(said.out, encoding="utf-8")
        return load.from_file(tmp_path / "weir.yaml", strict=True), said.err

    return imported


def test_models_keep_their_names_servers_and_order(imported):
    config, _ = imported(SAMPLE)
    assert list(config.models) == ["chat", "modèle", "ollama/*", "4.10", "gpt-4o"]
    chat = config.models["chat"]
    served = [(config.backends[target.backend].type, target.model) for target in chat.targets]
    assert served == [("vllm", "Qwen/Qwen3-8B"), ("auto", "Qwen/Qwen3-8B"), ("anthropic", "claude-sonnet-4-5")]
    assert (chat.balance, chat.priorities, chat.on_overflow, chat.cache_ttl) == ("least_busy", [0, 0, 1], "modèle", 300)
    first, second, third = chat.targets
    assert first.defaults == {"temperature": 0.6, "chat_template_kwargs": {"enable_thinking": False}}
    assert (second.timeouts.total, third.price.input, third.price.output) == (90, 3, 15)
    assert config.models["gpt-4o"].targets == chat.targets
    assert config.models["ollama/*"].targets[0].model is None


def test_secrets_and_settings_arrive_as_they_were(imported):
    config, _ = imported(SAMPLE)
    keys = [backend.api_key.get_secret_value() for backend in config.backends.values()]
    assert keys == ["", "a${b}", "value-of-CLAUDE_KEY", "", "007"]
    assert (config.listen, config.keys["master"].hash) == ("0.0.0.0:4000", hashed("value-of-LITELLM_MASTER_KEY"))
    assert (config.timeouts.total, config.retries.count, config.backends["gpu-a"].breaker_failures) == (600, 0, 4)
    assert config.store.redis.get_secret_value() == "redis://:p%40ss@redis:6379"


def test_each_line_that_is_left_out_is_named_and_no_other(imported):
    _, notes = imported(SAMPLE)
    assert re.findall(r"yaml:(\d+): `(.*?)` was not", notes) == [
        ("9", "model_list[0].litellm_params.rpm"),
        ("24", "model_list[2].model_info.supports_vision"),
        ("29", "model_list[5]"),
        ("37", "router_settings.routing_strategy"),
        ("40", "router_settings.fallbacks[0].chat[1]"),
        ("44", "litellm_settings.drop_params"),
        ("49", "litellm_settings.callbacks"),
        ("52", "general_settings.database_url"),
    ]
    assert "sk-secret" not in notes


def test_a_model_in_a_variable_is_read_now(imported, monkeypatch):
    old = {"model_list": [{"model_name": "m", "litellm_params": {"model": "os.environ/THE_MODEL"}}]}
    with pytest.raises(ConfigError, match="variable that is not set"):
        imported(old)
    monkeypatch.setenv("THE_MODEL", "ollama/qwen3:4b")
    config, notes = imported(old)
    assert (config.backends["ollama"].type, config.models["m"].targets[0].model) == ("ollama", "qwen3:4b")
    assert (config.listen, "no master key" in notes) == ("127.0.0.1:4000", True)


@pytest.mark.slow
@pytest.mark.parametrize("odd", ["text", [1, [2], {"a": None}], None], ids=str)
def test_a_value_of_any_shape_anywhere_is_a_note_or_a_clear_error(odd, tmp_path, capsys):
    def variants(value):
        yield odd
        if isinstance(value, dict):
            yield from (value | {key: each} for key, member in value.items() for each in variants(member))
        elif isinstance(value, list):
            yield from ([each, *value[1:]] for each in variants(value[0]))

    old = yaml.safe_load(SAMPLE.read_text(encoding="utf-8"))
    for variant in variants(old | {"model_list": old["model_list"][:1]}):
        (tmp_path / "old.yaml").write_text(yaml.dump(variant, Dumper=yaml.CSafeDumper))
        try:
            import_config(tmp_path / "old.yaml")
            assert "chat" in capsys.readouterr().out or odd == "text"
        except ConfigError as error:
            assert "model_list" in str(error)


MISTAKES = """\
backends:
  gpu:
    api_base: http://gpu:8000
    timeout: 600
    api_key: os.environ/KEY
    queue: many
  spare: {url: "${WEIR_UNSET_A}", api_key: "${WEIR_UNSET_B}"}
models:
  chat:
    temperature: 0.5
    tragets:
      - backend: gpv
        wieght: 2
keys:
  app: {secrte: sk-app, rpm: 5}
"""


def test_every_mistake_is_shown_once_with_the_right_hint(tmp_path):
    (tmp_path / "weir.yaml").write_text(MISTAKES)
    with pytest.raises(ConfigError) as caught:
        load.from_file(tmp_path / "weir.yaml")
    wanted = [
        (3, "api_base", "'url'"),
        (4, "timeout", "'timeouts'"),
        (5, "api_key", "${KEY}"),
        (6, "queue", "whole number"),
        (7, "url", "WEIR_UNSET_A"),
        (7, "api_key", "WEIR_UNSET_B"),
        (10, "temperature", "'defaults'"),
        (11, "tragets", "'targets'"),
        (12, "backend", "'gpu'"),
        (13, "wieght", "'weight'"),
        (15, "secrte", "'secret'"),
        (15, "rpm", "'requests_per_minute'"),
    ]
    for line, (number, key, hint) in zip(str(caught.value).splitlines(), wanted, strict=True):
        assert re.search(rf"yaml:{number}: `\S*{key}` .*{re.escape(hint)}", line)


def test_a_variable_in_litellms_spelling_fails_the_check_but_still_serves(tmp_path, log):
    (file := tmp_path / "weir.yaml").write_text(
        "backends: {b: {url: localhost, api_key: os.environ/K}}\nmodels: {m: {targets: [{backend: b}]}}"
    )
    assert load.from_file(file).backends["b"].api_key.get_secret_value() == "os.environ/K"
    assert "${K}" in log[0]["why"]
    with pytest.raises(ConfigError, match=r"\$\{K\}"):
        load.from_file(file, strict=True)


def test_litellms_own_file_and_flags_are_pointed_the_right_way(monkeypatch, capsys):
    with pytest.raises(ConfigError, match="weir import"):
        load.from_file(SAMPLE)
    monkeypatch.setattr("sys.argv", ["weir", "serve", "--port", "4000"])
    with pytest.raises(SystemExit):
        cli._arguments()
    assert re.search("(?s)usage: weir serve.*Use --listen", capsys.readouterr().err)
