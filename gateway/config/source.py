"""A YAML file as plain data, with the line of everything in it.

Every scalar stays text until the schema gives it a type, so `no`, `3.10` and `007` mean what they say. Variables are
put in after parsing, so a value cannot change the file's structure.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import structlog
import yaml

from gateway.config.values import Location, Unquoted
from normalizers.errors import quoted

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^}]*))?\}|file:([^}]+)\})?")
_MAX_NODES = 1_000_000
_SECRET_BYTES = 1 << 16
_HINTS = {
    "\u00a0": "There is a non-breaking space here. Type a plain one.",
    r"^```": "Remove the lines of backticks that came with it.",
    r"^\s*\t": "Indent with spaces, not tabs.",
    r"[{\[].*[^\"']\$\{": 'Inside braces, put a variable in quotes: "${NAME}".',
    r"(^|[\s{,])\*\s*:": 'Put the wildcard in quotes: "*".',
    r'"[^"]*\\': "Put a Windows path in single quotes.",
}


class ConfigError(Exception):
    """Its text is all that the user sees."""


def _decode(data: bytes) -> tuple[str, int | None]:
    """The text and, if it had to be read as Windows-1252, the line of the first byte that is not UTF-8."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding), None
    except UnicodeDecodeError as error:
        if not encoding.startswith("utf-8"):
            raise
        return data.decode("cp1252"), len(error.object[: error.start + 1].splitlines())


def _load_text(path: Path, data: bytes) -> str:
    text, line = _decode(data)
    if line:
        structlog.get_logger().warning("not UTF-8, read as Windows-1252; save it as UTF-8", file=str(path), line=line)
    return text


def read_secret(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_SECRET_BYTES + 1)
        secret = _load_text(path, data).strip() if len(data) <= _SECRET_BYTES else ""
    except OSError as error:
        raise ValueError(f"names the file {path}, which cannot be read: {error.strerror}.") from None
    except ValueError:
        secret = ""
    if not secret:
        raise ValueError(f"names the file {path}, which is empty, too long or not text.")
    return secret


def files_named_in(path: Path, content: bytes) -> list[Path]:
    """Those that the config in `content` takes values from."""
    with suppress(UnicodeError):
        text, _ = _decode(content)
        return [path.parent / match[3].strip() for match in _VARIABLE.finditer(text) if match[3]]
    return []


class Source:
    """One config file: its data, and where each thing in it stands."""

    def __init__(self, path: Path, has_variables: bool = True) -> None:
        self.path, self._has_variables = path, has_variables
        self.unfilled: list[tuple[Location, str]] = []
        """Where a variable could not be put in, and why. Its own text stands there instead."""
        self._lines: dict[Location, int] = {}
        self._nodes = 0
        try:
            text = _load_text(path, path.read_bytes()).rstrip("\x1a")
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}.") from None
        except UnicodeError:
            raise ConfigError(f"{path}: this is not text. Save it as UTF-8.") from None
        try:
            root = self._parse(text)
            self.data = self._convert(root, ()) if root else None
        except RecursionError:
            raise ConfigError(f"{path}: this is nested too deeply, or an alias contains itself.") from None

    def place(self, location: Location) -> str:
        """The file and line of `location`, or of the nearest thing round it."""
        return f"{self.path}:{self.line(location)}"

    def line(self, location: Location) -> int:
        while location and location not in self._lines:
            location = location[:-1]
        return self._lines.get(location, 1)

    def _parse(self, text: str) -> yaml.Node | None:
        # YAML's own messages quote the line, which may hold a key.
        try:
            return yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            number = mark.line if mark else 0
            first = error.context_mark.line if error.context_mark else max(number - 1, 0)
            lines = "\n".join(text.splitlines()[max(first, number - 1) : number + 1])
            hint = next((f" {hint}" for pattern, hint in _HINTS.items() if re.search(f"(?m){pattern}", lines)), "")
            began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
            raise ConfigError(
                f"{self.path}:{number + 1}: this is not valid YAML: {error.problem}{began}.{hint}"
            ) from None
        except yaml.reader.ReaderError as error:
            number = text.count("\n", 0, error.position) + 1
            raise ConfigError(
                f"{self.path}:{number}: this line has a control character, U+{error.character:04X}."
            ) from None

    def _fail(self, node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}:{node.start_mark.line + 1}: {problem}")

    def _convert(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            raise self._fail(node, "the aliases here expand to too much.")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*location, at)) for at, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if node.tag.endswith(":null"):
            return None
        text = self._text(node, location)
        if node.value and not text:
            return None
        return Unquoted(text) if isinstance(node, yaml.ScalarNode) and not node.style else text

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        first_lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._fail(key, "a key must be plain text.")
            if key.tag.endswith(":merge"):
                bases = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for base in bases:
                    if not isinstance(base, yaml.MappingNode):
                        raise self._fail(key, "`<<` must be given a mapping.")
                    merged = self._convert(base, location) | merged
                continue
            name = self._text(key, location)
            if name.encode(errors="ignore").decode() != name:  # As a label, it would spoil every scrape.
                raise self._fail(key, "this key is not valid Unicode.")
            if ":" in name and value.tag.endswith(":null") and node.flow_style:  # The rest may be a secret.
                raise self._fail(key, f"the colon after {quoted(name.partition(':')[0])} needs a space after it.")
            if name in mapping:
                raise self._fail(key, f"the key {quoted(name)} is given twice, here and on line {first_lines[name]}.")
            first_lines[name] = self._lines[*location, name] = key.start_mark.line + 1
            mapping[name] = self._convert(value, (*location, name))
        return merged | mapping

    def _text(self, node: yaml.Node, location: Location) -> str:
        """A config that was written as JSON spells an emoji as two escapes, which PyYAML leaves apart."""
        text = node.value
        if not text.isascii():
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if not self._has_variables:
            return str(text)
        return _VARIABLE.sub(lambda match: self._substitute(match, location), text)

    def _substitute(self, match: re.Match[str], location: Location) -> str:
        try:
            return self._value_of(match)
        except ValueError as error:
            self.unfilled.append((location, str(error)))
            return match[0]

    def _value_of(self, match: re.Match[str]) -> str:
        name, default, file = match.groups()
        if match[0] == "$${":
            return "${"
        if file:
            return read_secret(self.path.parent / file.strip())
        if not name:
            raise ValueError("has a variable that is not ${NAME}, ${NAME:-default} or ${file:PATH}.")
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise ValueError(f"uses the environment variable {name}, which is not set.")
        return os.environ[name]


def dotted(location: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).removeprefix(".")
