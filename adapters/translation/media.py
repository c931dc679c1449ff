"""Images, documents and sound in a message. weir fetches none: a link is handed to the backend, or refused."""

import mimetypes
import re
from dataclasses import dataclass

from adapters.lookup import text_at
from normalizers.codec import Json
from normalizers.errors import invalid

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[^;,]*)*?;base64,", re.IGNORECASE)
_SPELLINGS = {"image/jpg": "image/jpeg"}


@dataclass(frozen=True, slots=True)
class Media:
    mime: str
    data: str = ""
    """In base64."""
    url: str = ""
    name: str = ""


def read_media(part: Json, param: str) -> Media:
    match kind := part["type"]:
        case "image_url" | "video_url":
            source, name = text_at(part, kind, "url") or text_at(part, kind), ""
            usual = "image/jpeg" if kind == "image_url" else "video/mp4"
        case "file":
            source, name = text_at(part, "file", "file_data"), text_at(part, "file", "filename")
            usual = "application/pdf"
        case "input_audio":
            source, name = text_at(part, kind, "data"), ""
            usual = f"audio/{text_at(part, kind, 'format') or 'wav'}"
        case _:
            raise invalid(param, f"`{param}` has a type that only an OpenAI backend can take.", "unsupported_value")
    if (header := _DATA_URL.match(source)) and header.end() < len(source):
        mime = header[1].lower()
        return Media(_SPELLINGS.get(mime, mime), source[header.end() :], name=name)
    # With another scheme, such as `gs:` or `s3:`, the backend would read a bucket in the gateway's name.
    if source.startswith(("https://", "http://")):
        return Media(_by_name(source.partition("?")[0], usual), url=source, name=name)
    if source and ":" not in source and not kind.endswith("_url"):
        return Media(_by_name(name, usual), source, name=name)
    raise invalid(param, f"`{param}` must hold a base64 `data:` URL or an http(s) URL.", "unsupported_value")


def _by_name(name: str, usual: str) -> str:
    guess = mimetypes.types_map.get("." + name.rpartition(".")[2].lower(), usual)
    return guess if usual.startswith(("application/", guess.partition("/")[0])) else usual
