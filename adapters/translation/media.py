"""Images, documents and sound in a message. weir fetches none: a link is handed to the backend, or refused."""

import base64
import mimetypes
import re
from contextlib import suppress
from dataclasses import dataclass

from adapters.lookup import text_at
from normalizers.codec import Json
from normalizers.errors import invalid
from normalizers.repairs import Repair, Repairs

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[^;,]*)*?;base64,", re.IGNORECASE)
_SPELLINGS = {"image/jpg": "image/jpeg"}
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


@dataclass(frozen=True, slots=True)
class Media:
    """An image, a document or a sound, as data or as a link."""

    mime: str
    data: str = ""
    """In base64."""
    url: str = ""
    name: str = ""


def read_media(part: Json, param: str, repairs: Repairs) -> Media:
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
        return _inline(_SPELLINGS.get(mime, mime), source[header.end() :], name, repairs)
    # With another scheme, such as `gs:` or `s3:`, the backend would read a bucket in the gateway's name.
    if source.startswith(("https://", "http://")):
        return Media(_by_name(source.partition("?")[0], usual), url=source, name=name)
    if source and ":" not in source and not kind.endswith("_url"):
        return _inline(_by_name(name, usual), source, name, repairs)
    raise invalid(param, f"`{param}` must hold a base64 `data:` URL or an http(s) URL.", "unsupported_value")


def _inline(mime: str, data: str, name: str, repairs: Repairs) -> Media:
    """OpenAI goes by the bytes, so clients call any image a JPEG. The other vendors refuse a wrong label."""
    data = data.replace("\n", "").replace("\r", "")
    with suppress(ValueError):
        head = base64.b64decode(data[:16])
        true = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head)), mime)
        if true != mime and repairs.fire(Repair.VALUE_ADJUSTED):
            mime = true
    return Media(mime, data, name=name)


def _by_name(name: str, usual: str) -> str:
    guess = mimetypes.types_map.get("." + name.rpartition(".")[2].lower(), usual)
    return guess if usual.startswith(("application/", guess.partition("/")[0])) else usual
