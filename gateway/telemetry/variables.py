"""What the `OTEL_*` variables ask for, read without loading the SDK."""

import os
import re

from gateway.config.source import ConfigError

SIGNALS = ("traces", "metrics")
OTLP_GRPC, _OTLP_HTTP = "otlp_proto_grpc", "otlp_proto_http"
_PROTOCOLS = {"http/protobuf": _OTLP_HTTP, "grpc": OTLP_GRPC}
_HEADER = re.compile(r"\s*(?:[\w!#$%&'*+.^`|~-]+\s*=[ -~]*)?\s*", re.ASCII)


def setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


def exporter_names(signal: str) -> list[str]:
    """Their entry points. The SDK's default is a collector on localhost; weir sends to none that was not asked for."""
    if setting("SDK_DISABLED").lower() == "true":
        return []
    given = setting(f"{signal.upper()}_EXPORTER").lower() or ("otlp" if _otlp(signal, "ENDPOINT")[1] else "")
    names = [
        name for name in given.replace(",", " ").split() if name not in ("none", "prometheus")
    ]  # That is always on.
    return [_otlp_exporter(signal) if name == "otlp" else name for name in names]


def _otlp(signal: str, name: str) -> tuple[str, str]:
    """The variable that applies, and its value."""
    own = f"EXPORTER_OTLP_{signal.upper()}_{name}"
    chosen = own if setting(own) else f"EXPORTER_OTLP_{name}"
    return f"OTEL_{chosen}", setting(chosen)


def _otlp_exporter(signal: str) -> str:
    """The SDK would start with these mistakes, lose every export, and log the value, which may hold a secret."""
    variable, protocol = _otlp(signal, "PROTOCOL")
    if not (exporter := _PROTOCOLS.get(protocol.lower() or "http/protobuf")):
        raise ConfigError(f"{variable} must be http/protobuf or grpc.")
    variable, endpoint = _otlp(signal, "ENDPOINT")
    if exporter == _OTLP_HTTP and endpoint and not endpoint.lower().startswith(("http://", "https://")):
        raise ConfigError(f"{variable} must be an http or https URL, such as http://localhost:4318.")
    variable, headers = _otlp(signal, "HEADERS")
    if not all(map(_HEADER.fullmatch, headers.split(","))):
        raise ConfigError(f"{variable} must be NAME=VALUE pairs, with commas between them.")
    return exporter
