"""A real gateway process exports to a collector that speaks real OTLP."""

import asyncio
import json
from contextlib import asynccontextmanager

import grpc
import pytest
from aiohttp import web
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as traces_grpc
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.harness import WEATHER, fail, say
from tests.processes import free_port

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACED = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "a=b", "baggage": "user=PRIVATE"}
ASK = [{"role": "user", "content": "PRIVATE question"}]


class Collector:
    def __init__(self):
        self.traces, self.metrics, self.headers = [], [], {}

    async def handle(self, request):
        kind = traces.ExportTraceServiceRequest if "traces" in request.path else metrics.ExportMetricsServiceRequest
        self.headers = request.headers
        await self.Export(kind.FromString(await request.content.read()), None)
        return web.Response()

    async def Export(self, request, context):  # noqa: N802 - gRPC's name.
        if isinstance(request, traces.ExportTraceServiceRequest):
            self.traces += request.resource_spans
            return traces.ExportTraceServiceResponse()
        self.metrics += request.resource_metrics
        return metrics.ExportMetricsServiceResponse()

    @property
    def spans(self):
        found = (span for resource in self.traces for scope in resource.scope_spans for span in scope.spans)
        return sorted(found, key=lambda span: span.start_time_unix_nano)


@asynccontextmanager
async def collecting(protocol="http/protobuf"):
    collector, port = Collector(), free_port()
    if protocol == "grpc":
        server = grpc.aio.server()
        traces_grpc.add_TraceServiceServicer_to_server(collector, server)
        metrics_grpc.add_MetricsServiceServicer_to_server(collector, server)
        server.add_insecure_port(f"127.0.0.1:{port}")
        await server.start()
    else:
        await (server := web.ServerRunner(web.Server(collector.handle))).setup()
        await web.TCPSite(server, "127.0.0.1", port).start()
    collector.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}", "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
    try:
        yield collector
    finally:
        await (server.stop(None) if protocol == "grpc" else server.cleanup())


def attributes(thing):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in thing.attributes}


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
async def test_the_span_tree_and_the_metrics_of_a_request_that_failed_over(rig, protocol):
    first, second = await rig.backend(fail(503, "PRIVATE error")), await rig.backend(say("PRIVATE<|im_end|>"))
    config = {
        "backends": {"one": {"type": "vllm", "url": first.url}, "two": {"type": "llamacpp", "url": second.url}},
        "models": {"m": {"targets": [{"backend": "one", "model": "big"}, {"backend": "two", "model": "qwen2.5"}]}},
    }
    async with collecting(protocol) as collector:
        weir = await rig.process(config, collector.env)
        await weir.chat(messages=ASK, stream=True, temperature=0.5, headers=TRACED)
        status, lines = await weir.stop()  # Nothing is due yet, so it is the exit that sends it all.

    root, failed, answered = spans = collector.spans
    assert [(span.name, span.kind, span.parent_span_id) for span in spans] == [
        ("POST /v1/chat/completions", Span.SPAN_KIND_SERVER, bytes.fromhex(PARENT)),
        ("chat big", Span.SPAN_KIND_CLIENT, root.span_id),
        ("chat qwen2.5", Span.SPAN_KIND_CLIENT, root.span_id),
    ]
    assert {span.trace_id.hex() for span in spans} == {TRACE} == {lines[0]["trace_id"]}
    assert failed.end_time_unix_nano <= answered.start_time_unix_nano < answered.end_time_unix_nano
    assert answered.end_time_unix_nano <= root.end_time_unix_nano
    assert [span.status.code == Status.STATUS_CODE_ERROR for span in spans] == [False, True, False]
    assert attributes(failed).items() >= {"error.type": "backend_error", "gen_ai.provider.name": "vllm"}.items()
    expected = {"gen_ai.usage.output_tokens": 7, "gen_ai.request.temperature": 0.5, "weir.backend": "two"}
    assert attributes(answered).items() >= expected.items()
    assert [attributes(event)["weir.repair"] for event in answered.events] == ["end_of_turn"]
    for backend, span in ((first, failed), (second, answered)):
        sent = backend.requests[0].headers
        assert (sent["traceparent"], sent["tracestate"]) == (f"00-{TRACE}-{span.span_id.hex()}-01", "a=b")
        assert "baggage" not in sent

    (exported,) = collector.metrics
    by_name = {metric.name: metric for scope in exported.scope_metrics for metric in scope.metrics}
    assert (status, attributes(exported.resource)["service.name"]) == (0, "weir")
    assert [point.count for point in by_name["gen_ai.client.operation.duration"].histogram.data_points] == [1, 1]
    assert by_name["gen_ai.client.token.usage"].histogram.data_points[0].explicit_bounds[:3] == [1, 4, 16]
    (requests,) = by_name["weir.requests"].sum.data_points
    assert (requests.as_int, attributes(requests)["http.response.status_code"]) == (1, 200)
    assert len(by_name["weir.backend.up"].gauge.data_points) == 2
    assert "PRIVATE" not in f"{collector.traces} {collector.metrics} {lines}"


async def test_the_standard_variables_and_odd_text(rig):
    backend = await rig.backend(say('<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'))
    config = {"backends": {"b": {"type": "vllm", "url": backend.url}}, "models": {"*": {"targets": [{"backend": "b"}]}}}
    settings = {
        "OTEL_SERVICE_NAME": "edge",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=ml",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
    }
    async with collecting() as collector:
        weir = await rig.process(config, collector.env | settings)
        await weir.chat(
            model="qwen2.5\ud800", messages=[{"role": "user", "content": "é\ud800"}], tools=[WEATHER], seed=2**70
        )
        await weir.chat(headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
        await weir.stop()
    root, attempt = collector.spans
    assert (root.parent_span_id, collector.metrics, collector.headers["x-team"]) == (b"", [], "ml")
    assert attributes(collector.traces[0].resource)["service.name"] == "edge"
    asked, answered = (json.loads(attributes(attempt)[f"gen_ai.{side}.messages"]) for side in ("input", "output"))
    assert asked == [{"role": "user", "parts": [{"type": "text", "content": "é\ud800"}]}]
    assert [part["name"] for part in answered[0]["parts"]] == ["get_weather"]
    assert backend.requests[1].headers["traceparent"].endswith("-00")


async def test_a_collector_that_hangs_holds_up_no_request_and_no_exit(rig):
    backend, hanging = await rig.backend(), asyncio.Event()

    async def hang(reader, writer):
        hanging.set()
        await reader.read()
        writer.close()

    server = await asyncio.start_server(hang, "127.0.0.1")
    rig.callback(server.close)
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "100000",
        "OTEL_BSP_MAX_QUEUE_SIZE": "8",
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "2",
    }
    weir = await rig.process(None, env | {"WEIR_BACKEND": backend.url})
    await weir.chat()
    await hanging.wait()
    assert {(await weir.chat()).status for _ in range(100)} == {200}
    status, lines = await weir.stop()
    assert (status, len([line for line in lines if line["event"] == "request"])) == (0, 101)
    assert len(lines) < 110  # A full queue is not a warning for each span.


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        (TRACED["traceparent"], True),
        (f"00-{'0' * 32}-{PARENT}-01", False),
        (f"00-{TRACE}-{PARENT}", False),
        ("<script>", False),
    ],
)
async def test_with_no_exporter_a_valid_parent_is_passed_on_as_it_came(rig, log, given, passed):
    weir = await rig.weir()
    await weir.chat(headers={"traceparent": given})
    assert weir.backend.requests[0].headers.get("traceparent") == (given if passed else None)
    assert log[-1].get("trace_id") == (TRACE if passed else None)
