"""The kinds of value that the config holds."""

import hashlib
import ipaddress
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, ValidationInfo

from normalizers.errors import near_miss, quoted
from normalizers.needs import Need
from normalizers.repairs import Mode, Repair

Location = tuple[str | int, ...]
UNIX = "unix:"
FOREIGN_VARIABLE = "os.environ/"
"""Begins the name of a variable in LiteLLM's config."""
_OWN_HEADERS = re.compile(r"host|connection|content-.*|transfer-encoding|accept-encoding|expect|te|upgrade|proxy-.*")
_NEVER_TEXT = re.compile(
    r"temperature|n|seed|dimensions|top_\w+|\w+_p|\w+_penalty|(max|min)_\w*tokens|num_\w+|n_predict"
    r"|logprobs|parallel_tool_calls|ignore_eos|enable_thinking"
)


class Unquoted(str):
    """Text that stood in the file without quotes, and so may spell a number or a boolean."""

    __slots__ = ()


def not_among(word: Any, options: Collection[str], what: str) -> str:
    listing = f" The choices are {', '.join(options)}." if 0 < len(options) <= 24 else ""
    return f"names {quoted(word)}, which is not {what}.{near_miss(str(word), list(options)) or listing}"


def one_of(options: Collection[str], what: str) -> BeforeValidator:
    def check(word: Any) -> Any:
        if not isinstance(word, str) or word not in options:
            raise ValueError(not_among(word, options, what))
        return word

    return BeforeValidator(check)


def _mode(word: Any) -> Any:
    """YAML tools rewrite `on` and `off` as booleans."""
    return {"true": "on", "false": "off"}.get(str(word).lower(), str(word).lower())


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}.") from None
    return text


def is_local(address: str) -> bool:
    """Whether only this machine can reach it."""
    host = address.rpartition(":")[0].strip("[]")
    try:
        return address.startswith(UNIX) or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def hashed(key: str) -> str:
    return f"sha256:{hashlib.sha256(key.encode(errors='replace')).hexdigest()}"


def socket_file(address: str) -> str | None:
    match = re.fullmatch(r"(?:unix:(?://)?|(?=/))([^\0]+)", address.strip())
    return match[1] if match else None


def _address(text: str, info: ValidationInfo) -> str:
    if file := socket_file(text):
        return f"{UNIX}{Path(info.context or '', file)}"
    match = re.fullmatch(r"(?:(\[[\w:.%]+\]|[\w.-]*):)?(\d{1,5})", text.strip(), re.ASCII)
    if not match or int(match[2]) > 65535:
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:8080, or unix:PATH.")
    return f"{match[1] or '127.0.0.1'}:{int(match[2])}"


def _origin(text: str) -> str:
    origin = text.strip().lower().removesuffix("/")
    if not re.fullmatch(r"\*|[a-z][\w+.-]*://[\w.:\[\]-]+", origin, re.ASCII):
        raise ValueError("must be an origin with no path, such as https://app.example.com, or *.")
    return origin


def _key_hash(text: str) -> str:
    digest = text.strip().lower()
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise ValueError("must be sha256: and 64 hex digits, not the key itself. `weir keys new` makes both.")
    return digest


def as_json(value: Any) -> Any:
    """No schema gives a request's parameters their types, so here the file's own spelling does."""
    if isinstance(value, dict):
        return {name: as_json(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(as_json, value))
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,30})", value):
        return int(value)
    if re.fullmatch(r"[-+]?((0|[1-9][0-9]{0,30})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", value):
        return float(value)
    return str(value)


def typed_parameters(parameters: Any) -> Any:
    """Quotes do not make text of a parameter that is known to be a number or a switch."""
    if not isinstance(parameters, dict):
        return parameters
    typed = {}
    for name, value in parameters.items():
        if value is None:  # As everywhere in the config, that counts as left out.
            continue
        is_scalar = isinstance(value, str) and _NEVER_TEXT.fullmatch(str(name))
        typed[name] = as_json(Unquoted(value.strip())) if is_scalar else as_json(_switches(value))
    return typed


def _switches(value: Any) -> Any:
    """A mapping with a `type`, such as a schema, is not a group of parameters."""
    return typed_parameters(value) if isinstance(value, dict) and "type" not in value else value


def _parameter_name(name: str) -> str:
    if name in ("model", "messages", "stream", "stream_options"):
        raise ValueError(f"names `{name}`, which only the client can set.")
    if not re.fullmatch(r"[\w.\[\]-]+", name):
        raise ValueError("must be the name of one field of a request, such as temperature.")
    return name


def _client_header(text: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ValueError("must be the name of one header, such as x-team.")
    if _OWN_HEADERS.fullmatch(name):
        raise ValueError("describes the client's own connection or body, and cannot be passed on.")
    return name.title()


def _route_path(text: str) -> str:
    if not re.fullmatch(r"(/[\w-]+)+", text.strip(), re.ASCII):
        raise ValueError("must be one whole path, such as /v1/load_lora_adapter.")
    return text.strip()


def _moment(value: Any) -> datetime:
    """A date alone means the end of that day. Without a zone, it is in UTC."""
    text = str(value).strip()
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if ":" not in text:
            moment = datetime.combine(moment, time.max)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError("must be a date, such as 2027-01-31, or a time, such as 2027-01-31T18:00:00Z.")


Address = Annotated[str, AfterValidator(_address)]
Origin = Annotated[str, AfterValidator(_origin)]
KeyHash = Annotated[str, AfterValidator(_key_hash)]
Pattern = Annotated[str, AfterValidator(_pattern)]
ParameterName = Annotated[str, AfterValidator(_parameter_name)]
Parameters = Annotated[dict[ParameterName, Any], BeforeValidator(typed_parameters)]
ClientHeader = Annotated[str, AfterValidator(_client_header)]
RoutePath = Annotated[str, AfterValidator(_route_path)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Seconds = Annotated[float, Field(gt=0, le=1e9)]
Size = Annotated[ByteSize, Field(gt=0)]
Word = Annotated[str, Field(min_length=1)]
Needed = Annotated[Need, one_of([need.value for need in Need], "a need")]
Modes = dict[
    Annotated[Repair, one_of([repair.value for repair in Repair], "a repair")],
    Annotated[Mode, one_of(("on", "observe", "off"), "a mode"), BeforeValidator(_mode)],
]
