"""Who may see the dashboard and the metrics."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from gateway.access.keys import ANYONE, Caller, Keys
from gateway.config.schema import Config
from gateway.config.values import is_local
from normalizers.errors import GatewayError

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via")


def admit_operator(headers: Mapping[str, str], config: Config, keys: Keys) -> Caller:
    if keys.has_admin:
        return keys.require_admin(headers)
    if not (config.local and _asks_locally(headers)):
        message = "Beyond loopback, this needs an admin key. `weir keys new --admin` makes one."
        raise GatewayError(401, message, code="no_admin_key")
    return ANYONE


def admit_scraper(headers: Mapping[str, str], config: Config, keys: Keys) -> None:
    """On the clients' port. Metrics tell no more than names and counts, so the admin port gives them to anyone."""
    if config.keys and not is_local(config.listen):
        keys.require_admin(headers)


def _asks_locally(headers: Mapping[str, str]) -> bool:
    """Not through a proxy, not from another site's page, and not under a site's name that now leads to loopback."""
    host = headers.get("Host", "")
    try:
        origin, name = urlsplit(headers.get("Origin", f"//{host}")).netloc, urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    return origin == host and is_local(f"[{name}]:0") and not any(header in headers for header in _PROXY_HEADERS)
