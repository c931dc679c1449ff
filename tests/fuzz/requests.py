"""Targets for what reads a client's request: its path, the measure of its JSON, and its form."""

import json
from contextlib import suppress
from unittest.mock import patch
from urllib.parse import unquote

from gateway.dashboard import endpoints as dashboard
from gateway.fronts import catalog
from gateway.fronts.forward.form import Form
from gateway.http.census import take_census
from gateway.server import probes
from gateway.server.paths import Paths
from normalizers.codec import dumps, loads, loads_sparing, raw_items
from normalizers.errors import GatewayError
from tests.fuzz.targets import spell

_ENDPOINTS = (*catalog.ENDPOINTS, *probes.ENDPOINTS, *dashboard.ENDPOINTS)
_PATHS = Paths(_ENDPOINTS)
_STEPS = (
    *("/", "/v1", "/..", "/.", "%2F", "%2e", "%00", "%25", "%ff", "/openai", "/deployments", "?", "é"),
    *sorted({endpoint.path.removeprefix("/v1").rstrip("*") for endpoint in _ENDPOINTS}),
)
_JSON = ('{"a":', '{"b":', ',"a":', "[", "]", "}", ",", '"', '\\"', "\\\\", '"x"', "1", "null", "\n", "🙂", "\\ud800")
_FORM = (
    *("--b\r\n", "\r\n--b\r\n", "\r\n--b--\r\n", "\r\n", "\r\n\r\n", "Content-Disposition: form-data; ", "é"),
    *('name="model"', "name=model", "name*=utf-8''model", 'name="file"; filename="a"', 'name="x"'),
)


def paths(data):
    """A path finds a route or is unknown. None climbs out of a route, and finding one does not depend on the query."""
    raw = "/" + spell(data[1:], _STEPS) * (200 if data[0] == 255 else 1)
    path = unquote(raw.partition("?")[0])
    match = _PATHS.find(path, raw)
    assert match == _PATHS.find(path, raw.partition("?")[0]), raw
    if match is None:
        assert _PATHS.unknown(path).status == 404
        return
    assert not {".", ".."} & {*match.name.split("/"), *match.model.split("/")}, raw
    assert all(bool(match.name) <= endpoint.path.endswith("*") for endpoint in match.endpoints.values()), raw


def bodies(data):
    """JSON is counted rightly however it is sliced, and is the same value if parts of it stay unparsed."""
    text = spell(data[1:], _JSON).encode()
    with patch("gateway.http.census._STEP", data[0] % 8 + 1):
        census = take_census(text)
    objects = []
    with suppress(ValueError):
        json.loads(text.decode(), object_pairs_hook=objects.append)
        assert census.keys == sum(map(len, objects)), text
        assert census.containers == take_census(text).containers, text
        spared = loads_sparing(text, {"a": {"b": raw_items}, "b": raw_items})
        assert repr(loads(dumps(spared))) == repr(loads(dumps(loads(text)))), text


def forms(data):
    """A form is refused, or can be written again so that it names the checked model."""
    try:
        form = Form("multipart/form-data; boundary=b", spell(data, _FORM).encode())
    except GatewayError as error:
        assert error.status == 400
        return
    fields = form.fields | {"model": "checked"}
    assert Form("multipart/form-data; boundary=b", form.write(fields)).fields == fields, data


TARGETS = {target.__name__: target for target in (paths, bodies, forms)}
