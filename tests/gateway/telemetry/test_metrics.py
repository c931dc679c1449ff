"""`/metrics`, read with Prometheus's own parser."""

import asyncio
import re
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.config.values import hashed
from tests.harness import DONE, HANG, RESET, USAGE, chunk, fail, raw, say, sse
from tests.processes import ROOT

KEY = {"Authorization": "Bearer secret"}


class Page:
    def __init__(self, text):
        self.text, self.families = text, list(text_string_to_metric_families(text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def __call__(self, name, **labels):
        return sum(each.value for each in self.samples if each.name == name and each.labels.items() >= labels.items())


async def scrape(weir):
    async with weir.http.get(f"{weir.admin_url}/metrics") as response:
        assert response.status == 200
        return Page(await response.text())


async def test_a_request_that_fails_over_is_counted_once_with_each_attempt(rig, stream):
    first, second = await rig.backend(fail(503, "Busy.")), await rig.backend(say("Hi<|im_end|>"))
    priced = {"backend": "two", "model": "Qwen/Qwen2.5-7B", "price": {"input": 1000, "output": 2000}}
    weir = await rig.gateway(
        backends={"one": {"type": "vllm", "url": first.url}, "two": {"type": "llamacpp", "url": second.url}},
        models={"m": {"targets": [{"backend": "one"}, priced]}},
        keys={"app": {"hash": hashed("secret")}},
    )
    assert (await weir.chat(stream=stream, headers=KEY)).content == "Hi"
    page, answered = await scrape(weir), {"gen_ai_request_model": "m", "weir_backend": "two"}
    assert page("weir_requests_total") == 1
    assert page("weir_requests_total", **answered, http_route="/v1/chat/completions", error_type="") == 1
    assert page("weir_retries_total") == page("weir_retries_total", weir_backend="one", error_type="backend_error") == 1
    assert page("gen_ai_client_operation_duration_seconds_count", gen_ai_operation_name="chat") == 2
    assert page("gen_ai_server_request_duration_seconds_count", gen_ai_provider_name="llamacpp") == 1
    assert page("weir_repairs_total", **answered, weir_repair="end_of_turn", weir_mode="on") == 1
    assert page("weir_tokens_total", weir_key="app", gen_ai_token_type="input") == 11
    assert page("gen_ai_client_token_usage_sum", gen_ai_token_type="output") == 7
    assert [page("gen_ai_client_token_usage_bucket", le=bound) for bound in ("4.0", "16.0", "+Inf")] == [0, 2, 2]
    assert page("weir_cost_total", weir_key="app") == pytest.approx(0.025)
    assert page("gen_ai_server_time_to_first_token_seconds_count") == stream


async def test_the_wait_for_the_first_token_is_apart_from_the_time_for_the_rest(rig):
    rest = chunk("stop", content="b") + sse({"choices": [], "usage": USAGE}) + DONE
    weir = await rig.weir(raw(0.1, chunk(content="a"), 0.3, rest))
    await weir.chat(stream=True)
    page = await scrape(weir)
    first, each = (page(f"gen_ai_server_time_{name}_token_seconds_sum") for name in ("to_first", "per_output"))
    assert first >= 0.09
    assert 0 < each * 6 <= page("gen_ai_server_request_duration_seconds_sum") - first


async def test_a_broken_stream_and_a_client_that_left_are_errors(rig):
    weir = await rig.weir(raw(chunk(content="a"), RESET), raw(HANG))
    await weir.chat(stream=True)
    weir.backend.called.clear()
    leaving = asyncio.create_task(weir.chat())
    await weir.backend.called.wait()
    assert (await scrape(weir))("weir_open_requests") == 1
    leaving.cancel()
    await weir.backend.hung_up.wait()
    page = await scrape(weir)
    assert page("weir_requests_total", http_response_status_code="200", error_type="broken_reply") == 1
    assert page("weir_requests_total", http_response_status_code="499", error_type="client_gone") == 1
    assert page("weir_open_requests") == page("weir_backend_active_requests") == 0


async def test_neither_a_client_nor_a_backend_can_add_a_series(rig):
    refusals = [fail(400, "No.", code=f"TEXT{number}") for number in range(3)]
    weir = await rig.weir(*refusals, models={"any/*": {"targets": [{"backend": "b"}]}})
    sizes = []
    for number in range(3):
        await weir.chat(model=f"any/TEXT{number}")
        await weir.chat(model=f"TEXT{number}")
        await weir.send("GET", f"/TEXT{number}")
        await weir.send("GET", f"/v1/models/TEXT{number}")
        page = await scrape(weir)
        sizes.append(len([sample for sample in page.samples if "loop" not in sample.name]))
    assert ("TEXT" in page.text, len(set(sizes))) == (False, 1)
    assert page("weir_requests_total", gen_ai_request_model="any/*", error_type="bad_request") == 3


async def test_a_name_from_the_config_stays_text(rig):
    name = 'a"} 1\nforged{b="\\é'
    weir = await rig.weir(models={name: {"targets": [{"backend": "b"}]}})
    await weir.chat(model=name)
    page = await scrape(weir)
    assert (page("weir_requests_total", gen_ai_request_model=name), page("forged")) == (1, 0)


async def test_the_cache_and_the_limits(rig):
    keys = {"app": {"hash": hashed("secret"), "requests_per_minute": 2}}
    weir = await rig.weir(models={"m": {"targets": [{"backend": "b"}], "cache_ttl": 60}}, keys=keys)
    assert 'error_type="rate_limit_exceeded",weir_key="app"} 0.0' in (await scrape(weir)).text
    assert [(await weir.chat(headers=KEY)).status for _ in range(3)] == [200, 200, 429]
    page = await scrape(weir)
    assert [page("weir_cache_requests_total", weir_cache=result) for result in ("hit", "miss")] == [1, 1]
    assert page("weir_limit_refusals_total", weir_key="app", error_type="rate_limit_exceeded") == 1
    assert (page("weir_tokens_total"), page("weir_open_leases"), page("weir_store_up")) == (18, 0, 1)


async def test_the_queue_and_the_breaker(rig):
    go_on = asyncio.Event()
    weir = await rig.weir(raw(go_on, b"{}", status=503), settings={"concurrency": 1, "breaker_failures": 1})
    assert (await scrape(weir))("weir_backend_up", weir_backend="b") == 1
    requests = asyncio.gather(*(weir.chat() for _ in range(3)))
    while (page := await scrape(weir))("weir_open_requests") < 3:
        pass
    assert (page("weir_backend_active_requests"), page("weir_backend_queued_requests")) == (1, 2)
    go_on.set()
    await requests
    page = await scrape(weir)
    assert (page("weir_backend_up"), page("weir_backend_breaker_open")) == (0, 1)


async def test_a_blocked_loop_shows_as_lag(rig):
    weir = await rig.weir()
    time.sleep(0.5)  # noqa: ASYNC251
    assert (await scrape(weir))("weir_event_loop_lag_seconds_sum") >= 0.2


async def test_an_admin_port_takes_the_metrics_and_serves_no_client(rig):
    weir = await rig.weir(admin={"listen": "127.0.0.1:0"})
    assert (await weir.send("GET", "/metrics")).status == 404
    assert (await scrape(weir))("weir_requests_total", error_type="unknown_url") == 1
    weir.url = weir.admin_url
    assert [(await weir.send("GET", path)).status for path in ("/readyz", "/healthz", "/v1/models")] == [200, 200, 404]


async def test_the_docs_list_every_metric(rig):
    families = (await scrape(await rig.weir())).families
    names = {family.name + "_total" * (family.type == "counter") for family in families}
    manual = (ROOT / "docs/reference/telemetry.md").read_text("utf-8")
    assert (
        set(re.findall(r"`((?:weir|gen_ai|process)_\w+)`", " ".join(re.findall(r"(?m)^\| `.*? \|", manual)))) == names
    )
