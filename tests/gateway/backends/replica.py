"""A scripted replica, which acts like vLLM or llama-server and can go on from a reply's start."""

import asyncio
import re
from dataclasses import dataclass, field

from aiohttp import web

from gateway.backends import stalls
from tests.harness import DONE, sse

MODEL = "Qwen/Qwen2.5-7B-Instruct"
STORY = "One two three\n\nfour five six seven"
TURN = "<|assistant|>"
_TOKEN = re.compile(r"<[^<> ]+>| ?\w+|\s+|.")
_VOCABULARY = {}


def encode(text):
    return [_VOCABULARY.setdefault(token, len(_VOCABULARY)) for token in _TOKEN.findall(text)]


def decode(ids):
    return "".join(list(_VOCABULARY)[each] for each in ids)


def hurry(monkeypatch):
    """Silence is counted in ticks, so a slow machine does not change a verdict."""
    monkeypatch.setattr(stalls, "TICK", 0.025)


@dataclass
class Replica:
    kind: str = "vllm"
    says: str = STORY
    weights: str = MODEL
    parses: bool = False  # It splits off reasoning, and a call's arguments.
    tells_ids: bool = True
    takes_ids: bool = True
    lag: int = 0  # Tokens by which its text is behind its ids.
    after_turn: str = ""  # What its template puts before a turn that it continues.
    cut_after: int = None  # Tokens. It happens once.
    how: str = "drop"
    gate: asyncio.Event = None  # Requests wait for it.
    passes_trials: bool = False
    frozen: bool = False
    metrics: object = None  # A function that gives the page.
    slots: list = None
    url: str = ""
    bodies: list = field(default_factory=list)
    trials: list = field(default_factory=list)
    hosts: set = field(default_factory=set)
    probed: list = field(default_factory=list)

    async def start(self, rig, address="127.0.0.1", port=0, tls=None):
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await runner.setup()
        rig.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, address, port, ssl_context=tls).start()
        self.port = runner.addresses[0][1]
        self.url = f"http://{address}:{self.port}"
        return self

    async def _handle(self, request):
        body = await request.json() if request.can_read_body else {}
        self.hosts.add(request.host)
        if request.method == "POST" and request.path.startswith("/v1/"):
            return await self._generate(request, body)
        self.probed.append(request.path)
        if self.frozen:
            return web.Response(status=503)
        if request.path == "/metrics" and self.metrics:
            return web.Response(text=self.metrics())
        found = self._look_up(request.path, body)
        return web.Response(status=404) if found is None else web.json_response(found)

    def _look_up(self, path, body):
        match path:
            case "/v1/models":
                return {"data": [{"id": MODEL, "root": self.weights, "owned_by": self.kind}]}
            case "/tokenize":
                return {"tokens": encode(body.get("content") or self._prompt(body))}
            case "/detokenize":
                return {"prompt": decode(body["tokens"])}
            case "/apply-template":
                return {"prompt": self._prompt(body)}
            case "/slots":
                return self.slots
        return None

    def _prompt(self, body):
        if "prompt" in body:
            return body["prompt"] if isinstance(body["prompt"], str) else decode(body["prompt"])
        tools = "".join(f"{tool['function']['name']} " for tool in body.get("tools", ()))
        *earlier, last = body["messages"]
        if not body.get("continue_final_message"):
            return tools + "".join(str(each["content"]) for each in body["messages"]) + TURN
        begun = last["content"].rstrip()
        if reasoning := last.get("reasoning_content"):
            begun = f"<think>{reasoning}</think>{begun}" if begun else f"<think>{reasoning}"
        return tools + "".join(each["content"] for each in earlier) + TURN + self.after_turn + begun

    async def _generate(self, request, body):
        is_trial = "X-Request-Id" not in request.headers
        (self.trials if is_trial else self.bodies).append(body)
        if self.gate and not (is_trial and self.passes_trials):
            await self.gate.wait()
        if request.path.endswith("embeddings"):
            return web.json_response({"data": [{"embedding": [1.0]}]})
        if request.path.endswith("rerank"):
            return web.json_response({"results": [{"index": 0, "relevance_score": 1.0}]})
        prompt = (self.takes_ids and body.get("kv_transfer_params", {}).get("prompt_token_ids")) or None
        prompt = prompt or encode(self._prompt(body))
        begun = decode(prompt).partition(TURN)[2]
        rest = encode(self.says.removeprefix(begun))
        ids = rest[: body.get("max_tokens") or body.get("max_completion_tokens")]
        finish = "stop" if ids == rest else "length"
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(ids)}
        if not body.get("stream"):
            choice = {"message": {"role": "assistant", "content": decode(ids)}, "finish_reason": finish}
            return web.json_response({"choices": [choice], "usage": usage})
        response = web.StreamResponse()
        await response.prepare(request)
        tells = self.tells_ids and body.get("return_token_ids")

        async def send(delta, finish=None, **ids):
            choice = {"delta": delta} if "messages" in body else {"text": delta.get("content", "")}
            await response.write(sse({"choices": [choice | {"finish_reason": finish} | (ids if tells else {})]}))

        await send({"role": "assistant"}, prompt_token_ids=prompt)
        for at in range(len(ids) + self.lag):
            if at == self.cut_after:
                self.cut_after = None
                return await self._cut(request, response)
            said = at - self.lag
            delta = self._delta(begun + decode(ids[:said]), decode([ids[said]])) if said >= 0 else {}
            await send(delta, token_ids=ids[at : at + 1])
        await send({}, finish)
        await response.write(sse({"choices": [], "usage": usage}) + DONE)
        return response

    def _delta(self, before, token):
        if not self.parses:
            return {"content": token}
        if token == "<call>":
            return {"tool_calls": [{"index": 0, "id": f"call_{self.port}", "function": {"name": "get_weather"}}]}
        if token in ("<think>", "</think>"):
            return {}
        if "<call>" in before:
            return {"tool_calls": [{"index": 0, "function": {"arguments": token}}]}
        return {"reasoning_content" if "<think>" in before and "</think>" not in before else "content": token}

    async def _cut(self, request, response):
        if self.how == "silence":
            await asyncio.Event().wait()
        if self.how == "error":
            await asyncio.sleep(0.05)  # In one read with the first content, it would be an ordinary failover.
            await response.write(sse({"error": {"message": "The engine has died.", "code": 500}}) + DONE)
        if self.how == "drop":
            await response.write(b'data: {"choices": [{"del')
            request.transport.close()
        return response


async def fleet(rig, *replicas, model=None, targets=None, settings=None, **config):
    """The model `m`, with a target on each replica in order. The backends are named a, b and so on."""
    named = {name: await replica.start(rig) for name, replica in zip("abc", replicas, strict=False)}
    backends = {name: {"type": each.kind, "url": each.url, **(settings or {})} for name, each in named.items()}
    targets = targets or [{"backend": name, "model": MODEL} for name in named]
    return await rig.gateway(backends=backends, models={"m": {"targets": targets, **(model or {})}}, **config)


def vllm_metrics(running=0, waiting=0, cache=0.0, generated=0):
    samples = {
        "num_requests_running": running,
        "num_requests_waiting": waiting,
        "num_requests_waiting_by_reason": 999,
        "kv_cache_usage_perc": cache,
        "generation_tokens_total": generated,
    }
    return "".join(f'vllm:{name}{{engine="0",model_name="a}} b"}} {float(value)}\n' for name, value in samples.items())
