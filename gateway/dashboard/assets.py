"""The page's own files. They hold no data, and the browser is told to load and run nothing else."""

import re
from pathlib import Path

from aiohttp import web

from normalizers.errors import GatewayError, quoted

_FOLDER = Path(__file__).parent / "static"
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_NAME = re.compile(rf"(?:[a-z]{{1,20}}/)?[a-z]{{1,20}}\.({'|'.join(_TYPES)})")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none';"
    " form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def asset(name: str, status: int = 200) -> web.Response:
    match = _NAME.fullmatch(name)
    file = _FOLDER / name
    if not (match and file.is_file()):
        raise GatewayError(404, f"The dashboard has no file {quoted(name)}.", code="unknown_url")
    kind = _TYPES[match[1]]
    return web.Response(body=file.read_bytes(), status=status, headers=HEADERS, content_type=kind, charset="utf-8")
