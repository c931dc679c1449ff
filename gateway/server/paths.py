"""From a method and a path to an endpoint."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from gateway.http.call import Endpoint
from normalizers.errors import GatewayError, near_miss, quoted


class Match(NamedTuple):
    """The endpoints at a path, and what the path itself says."""

    endpoints: dict[str, Endpoint]
    """By method."""
    name: str = ""
    mistaken: bool = False
    model: str = ""

    def for_method(self, method: str, path: str) -> Endpoint:
        if endpoint := self.endpoints.get("GET" if method == "HEAD" else method):
            return endpoint
        message = f"{quoted(path)} takes {' or '.join(self.endpoints)}, not {method}."
        raise GatewayError(405, message, code="method_not_allowed")


def _is_for_clients(methods: dict[str, Endpoint]) -> bool:
    return all(endpoint.audience == "client" for endpoint in methods.values())


class Paths:
    """The routes of one port, under their own paths and under those that clients mistake for them."""

    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        paths: dict[str, dict[str, Endpoint]] = {}
        for endpoint in endpoints:
            paths.setdefault(endpoint.path, {})[endpoint.method] = endpoint
        self._exact = {path: Match(methods) for path, methods in paths.items() if not path.endswith("*")}
        self._open_ended = {path[:-1]: methods for path, methods in paths.items() if path.endswith("*")}
        # A base URL may lack `/v1`, repeat it, or be a whole endpoint. The last endpoint in the path is the one meant.
        tails = {path.removeprefix("/v1"): methods for path, methods in paths.items() if path.startswith("/v1/")}
        bases = "|".join(["/v1", *(tail for tail, methods in tails.items() if "POST" in methods)]).replace("*", r"\w+")
        self._mistaken = re.compile(rf"(?:{bases})*({'|'.join(tails).replace('*', '.+')})")
        # Azure's clients put the model before the route. Its name may hold slashes, so the route decides where it ends.
        inference = [path for path, methods in paths.items() if path != "/" and _is_for_clients(methods)]
        routes = "|".join(path.removeprefix("/v1").replace("*", ".+") for path in inference)
        self._azure = re.compile(rf"/openai(?:/deployments/(.+?))?((?:/v1)?(?:{routes}))")

    def find(self, path: str, raw_path: str) -> Match | None:
        if match := self._exact.get(path):
            return match
        tidy = re.sub("/+", "/", raw_path.partition("?")[0]).rstrip("/")
        if {".", ".."} & set(unquote(tidy).split("/")):
            return None
        if in_azure := self._azure.fullmatch(tidy):
            match = self._nearest(unquote(in_azure[2]), in_azure[2])
            return match and match._replace(mistaken=False, model=unquote(in_azure[1] or ""))
        return self._nearest(path, tidy)

    def _nearest(self, path: str, tidy: str) -> Match | None:
        found = None if tidy in self._exact else self._mistaken.fullmatch(tidy)
        meant = unquote(f"/v1{found[1]}" if found else tidy)
        if match := self._exact.get(meant):
            return match._replace(mistaken=True)
        for start, methods in self._open_ended.items():
            if meant.startswith(start):
                return Match(methods, meant.removeprefix(start), meant != path)
        return None

    def unknown(self, path: str) -> GatewayError:
        closed = "Those that administer a server are closed, unless a backend's `routes` lists them."
        message = f"There is no route {quoted(path)}.{near_miss(path, list(self._exact))} {closed}"
        return GatewayError(404, message, code="unknown_url")
