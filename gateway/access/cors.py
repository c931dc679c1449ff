"""Web pages as clients. Any page can make a browser post to loopback, so without keys its origin must be listed."""

from collections.abc import Mapping

from gateway.config.schema import Config
from normalizers.errors import GatewayError, quoted


def cors_headers(headers: Mapping[str, str], config: Config) -> dict[str, str]:
    """What lets a page read the reply. Raises if the page may not even ask."""
    origin = headers.get("Origin")
    if origin is None:
        return {}
    if "*" in config.cors_origins or origin.lower() in config.cors_origins:
        allowed = {"Access-Control-Allow-Origin": "*" if "*" in config.cors_origins else origin, "Vary": "Origin"}
        if "Access-Control-Request-Method" not in headers:
            return allowed | {"Access-Control-Expose-Headers": "*"}
        return allowed | {
            "Access-Control-Allow-Methods": "GET, POST",
            "Access-Control-Allow-Headers": "Authorization, *",
            "Access-Control-Max-Age": "600",
        }
    if config.asks_for_keys:
        return {}
    message = (
        f"Pages from {quoted(origin)} may not use this gateway. To let them, list that origin under `cors_origins`."
    )
    raise GatewayError(403, message, code="origin_not_allowed")
