"""The model's own chat template. It is downloaded code, so it runs in Jinja's sandbox."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from local_engine.errors import RequestError, SetupError, brief
from local_engine.model.files import read_json, unreadable
from local_engine.text.tokenizer import Tokenizer


def named_tokens(settings: dict[str, Any]) -> dict[str, str]:
    """`bos_token`, `eos_token` and the like, from `tokenizer_config.json`."""
    values = {key: value.get("content") if isinstance(value, dict) else value for key, value in settings.items()}
    return {key: value for key, value in values.items() if key.endswith("_token") and isinstance(value, str)}


class ChatTemplate:
    """Turns messages and tools into a prompt."""

    def __init__(self, folder: Path, settings: dict[str, Any], tokenizer: Tokenizer) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
        )
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _refuse, "strftime_now": _now, **named_tokens(settings)}
        try:
            self._templates = {name: environment.from_string(text) for name, text in _sources(folder, settings).items()}
        except jinja2.TemplateError as error:
            raise SetupError(f"The chat template in {folder} is not valid ({brief(error)}): correct it.") from error
        self._tokenizer = tokenizer

    def render(self, variables: dict[str, Any]) -> str:
        """The prompt, with the client's control tokens quoted."""
        template = self._templates.get("default")
        if variables.get("tools"):
            template = self._templates.get("tool_use", template)
        if template is None:
            raise RequestError(
                "This model has no chat template: use /v1/completions, or an instruct model.", "messages"
            )
        try:
            return template.render(self._quoted(variables))
        except Exception as error:  # A template is a program, and can fail as any can on input that it did not expect.
            reason = self._tokenizer.unquote(str(error))
            raise RequestError(f"The model's chat template refused the messages: {reason}", "messages") from error

    def _quoted(self, value: Any) -> Any:
        match value:
            case str():
                return self._tokenizer.quote(value)
            case list():
                return [self._quoted(item) for item in value]
            case dict():
                return {self._quoted(key): self._quoted(item) for key, item in value.items()}
        return value


def _sources(folder: Path, settings: dict[str, Any]) -> dict[str, str]:
    if (file := folder / "chat_template.jinja").exists():
        try:
            return {"default": file.read_text("utf-8-sig")}
        except (OSError, ValueError) as error:
            raise unreadable(file, error) from error
    for_processor = read_json(folder / "chat_template.json", optional=True)  # Where models that take images keep it.
    match settings.get("chat_template") or for_processor.get("chat_template"):
        case str(text):
            return {"default": text}
        case list(entries):
            return {entry["name"]: entry["template"] for entry in entries}
    return {}


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012 - Jinja declares it as an instance variable.

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML and sorts keys, which is not what models were trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
