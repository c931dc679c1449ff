"""The routes. Only those listed here, or under a backend's `routes`, ever reach a server."""

from functools import partial

from aiohttp import web
from msgspec.structs import replace

from gateway.access.other_models import check_other_models
from gateway.fronts.forward.form import Form
from gateway.fronts.forward.reply import ForwardReply
from gateway.fronts.openai.bodies import error_body
from gateway.fronts.shared.naming import with_model
from gateway.http.call import Endpoint, HttpCall
from gateway.serving.operations.forward import Forward, Terms
from gateway.serving.serve import serve
from normalizers.codec import Json, dumps
from normalizers.errors import GatewayError, quoted
from normalizers.request.forwarded import ForwardedRequest, NestedOptions

EMBED = Terms("embeddings")
_RERANK = Terms("rerank", other_path="/v1/rerank")
_COMPLETE = Terms("text_completion", generates=True)
_CHAT = Terms("chat", generates=True)
_TOKENIZE = Terms("tokenize", metered=False)
_SAMPLING = "max_tokens n temperature top_p top_k min_p seed stop frequency_penalty presence_penalty repetition_penalty"
_SAMPLING_PARAMS = NestedOptions("sampling_params", {name: name for name in _SAMPLING.split()})
_POSTED = {
    "/v1/rerank": Terms("rerank"),
    **dict.fromkeys(("/rerank", "/v2/rerank", "/reranking", "/v1/reranking"), _RERANK),
    **dict.fromkeys(("/score", "/v1/score", "/generative_scoring"), Terms("score")),
    **dict.fromkeys(("/embedding", "/v2/embed"), EMBED),
    "/pooling": Terms("pooling"),
    **dict.fromkeys(("/classify", "/v1/decisions", "/v1/systemone"), Terms("classify")),
    "/v1/moderations": Terms("moderation"),
    **dict.fromkeys(("/v1/audio/*", "/tts"), Terms("audio")),
    "/v1/images/*": Terms("images"),
    **dict.fromkeys(("/completion", "/infill"), _COMPLETE),
    "/inference/v1/generate": _COMPLETE._replace(options=_SAMPLING_PARAMS),
    **dict.fromkeys(("/v1/chat/completions/batch", "/cohere/v2/chat", "/invocations"), _CHAT),
    **dict.fromkeys(("/tokenize", "/detokenize", "/apply-template"), _TOKENIZE),
    **dict.fromkeys(("/v1/chat/completions/render", "/v1/completions/render", "/v1/messages/render"), _TOKENIZE),
    **dict.fromkeys(("/v1/chat/completions/derender", "/v1/completions/derender"), _TOKENIZE),
    "/v1/chat/completions/input_tokens": _TOKENIZE,
}
_FETCHED = {
    "/tokenizer_info": _TOKENIZE,
    "/v1/audio/voices": Terms("audio", metered=False),
    "/version": Terms("version", metered=False),
}
_OWN_PARAMETERS = ("model", "backend", "api-version")
"""In a query, these are for weir."""


def query_for_backend(call: HttpCall) -> str:
    return call.http.rel_url.without_query_params(*_OWN_PARAMETERS).raw_query_string


async def forward(call: HttpCall, request: ForwardedRequest, terms: Terms) -> web.StreamResponse:
    operation = Forward(request, terms)
    reply = ForwardReply(call, operation)
    await serve(call.context, operation, reply)
    return reply.response


async def forward_json(call: HttpCall, body: Json, path: str, terms: Terms) -> web.StreamResponse:
    """For a front that has read a body, and found that only the backend can make sense of it."""
    request = ForwardedRequest(body, operation=terms.operation, method="POST", path=path, write=dumps)
    return await forward(call, request, terms)


async def _read(call: HttpCall, request: ForwardedRequest) -> ForwardedRequest:
    """The request with its JSON or its form."""
    data = await call.read()
    if call.http.content_type != "multipart/form-data":
        return replace(request, body=await call.parse(data), write=dumps)
    content_type, key = call.http.headers["Content-Type"], call.caller.key
    await call.context.memory.body.add(len(data))  # For the copy that is sent.
    form = await call.work(Form, content_type, data)
    if key and "*" not in key.models:
        check_other_models(form.all_values(), key, call.snapshot.config)
    return replace(request, body=form.fields, write=form.write, content_type=content_type, uploads=form.uploads)


async def _forward(method: str, route: str, terms: Terms, call: HttpCall) -> web.StreamResponse:
    if route.endswith("*") and not _is_plain(call.name):
        raise GatewayError(404, f"There is no route {quoted(call.http.path)}.", code="unknown_url")
    path, query = route.replace("*", call.name), query_for_backend(call)
    request = ForwardedRequest(
        {}, operation=terms.operation, method=method, path=path, query=query, write=lambda _: b""
    )
    if method == "POST":
        request = await _read(call, request)
    return await forward(call, replace(request, body=await with_model(call, request.body)), terms)


def _is_plain(tail: str) -> bool:
    """No server can read a path of such words as another one."""
    words = tail.replace("_", "a").replace("-", "a").split("/")
    return tail.isascii() and len(tail) <= 200 and all(word.isalnum() for word in words)


ENDPOINTS = tuple(
    Endpoint(method, route, partial(_forward, method, route, terms), error_body)
    for method, routes in (("POST", _POSTED), ("GET", _FETCHED))
    for route, terms in routes.items()
)
