"""The kinds of value that the config holds."""

import hashlib
import ipaddress
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, ValidationInfo

from normalizers.errors import near_miss, quoted
from normalizers.needs import Need
from normalizers.repairs import Mode, Repair

Location = tuple[str | int, ...]
UNIX = "unix:"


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
    if not re.fullmatch(r"\*|[a-z][\w+.-]*://[\w.:\[\]-]+", origin := text.strip().lower().removesuffix("/"), re.ASCII):
        raise ValueError("must be an origin with no path, such as https://app.example.com, or *.")
    return origin


def _key_hash(text: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest := text.strip().lower()):
        raise ValueError("must be sha256: and 64 hex digits, not the key itself. `weir keys new` makes both.")
    return digest


Address = Annotated[str, AfterValidator(_address)]
Origin = Annotated[str, AfterValidator(_origin)]
KeyHash = Annotated[str, AfterValidator(_key_hash)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Seconds = Annotated[float, Field(gt=0, le=1e9)]
Size = Annotated[ByteSize, Field(gt=0)]
Word = Annotated[str, Field(min_length=1)]
Needed = Annotated[Need, one_of([need.value for need in Need], "a need")]
Modes = dict[
    Annotated[Repair, one_of([repair.value for repair in Repair], "a repair")],
    Annotated[Mode, one_of(("on", "observe", "off"), "a mode"), BeforeValidator(_mode)],
]
