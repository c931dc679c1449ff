"""Odd `OTEL_*` values, as a platform's injector or a hurried operator sets them."""

import os
import subprocess

import pytest

from gateway.config.source import ConfigError
from gateway.telemetry.variables import SIGNALS, exporter_names
from tests.processes import ROOT, WEIR

COLLECTOR = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}


@pytest.fixture
def exporters(monkeypatch):
    def read(variables):
        for name, value in (COLLECTOR | variables).items():
            monkeypatch.setenv(name, value)
        return list(map(exporter_names, SIGNALS))

    return read


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic YQ==, a=b%20c,"}, [["otlp_proto_http"]] * 2),
        (
            {"OTEL_EXPORTER_OTLP_ENDPOINT": "127.0.0.1:1", "OTEL_EXPORTER_OTLP_PROTOCOL": "GRPC"},
            [["otlp_proto_grpc"]] * 2,
        ),
        ({"OTEL_TRACES_EXPORTER": "console, none", "OTEL_METRICS_EXPORTER": "prometheus"}, [["console"], []]),
        ({"OTEL_SDK_DISABLED": "True", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, [[], []]),
    ],
)
def test_which_exporters_are_on(exporters, variables, expected):
    assert exporters(variables) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENDPOINT", "user:SECRET@127.0.0.1:1"),
        ("METRICS_PROTOCOL", "http/json"),
        ("HEADERS", "Authorization: Basic SECRET=="),
        ("TRACES_HEADERS", "a=b,SECRET"),
    ],
)
def test_what_would_lose_every_export_is_refused_by_name_and_not_quoted(exporters, name, value):
    with pytest.raises(ConfigError, match=f"^OTEL_EXPORTER_OTLP_{name} must") as mistake:
        exporters({f"OTEL_EXPORTER_OTLP_{name}": value})
    assert "SECRET" not in str(mistake.value)


@pytest.mark.slow
def test_a_value_that_the_sdk_refuses_as_it_loads_gets_one_sentence():
    env = os.environ | COLLECTOR | {"OTEL_PROPAGATORS": "tracecontext,b3"}
    command = [*WEIR, "serve", "--backend", "127.0.0.1:1", "--listen", "0"]
    result = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True, timeout=60, check=False)
    (sentence,) = result.stderr.splitlines()
    assert (result.returncode, "Propagator b3 not found" in sentence) == (2, True)
