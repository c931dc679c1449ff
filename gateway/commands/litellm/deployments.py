"""The entries of `model_list`, as backends and targets."""

import re
from typing import Any

from gateway.commands.litellm.entry import Entry, literal
from gateway.config.values import typed_parameters
from normalizers.codec import Json

_TYPES = {
    **{name: name for name in ("openai", "azure", "anthropic", "gemini", "bedrock", "ollama", "groq", "mistral")},
    **{name: name for name in ("deepseek", "openrouter", "xai", "cerebras")},
    **dict.fromkeys(("hosted_vllm", "vllm"), "vllm"),
    **dict.fromkeys(("vertex_ai", "vertex_ai_beta"), "gemini"),
    **dict.fromkeys(("openai_like", "custom_openai", "lm_studio", "llamafile", "litellm_proxy", "infinity"), "auto"),
    "text-completion-openai": "openai",
    "ollama_chat": "ollama",
    "bedrock_converse": "bedrock",
    "together_ai": "together",
}
"""By LiteLLM's name for the provider."""
_COMPATIBLE_HOSTS = {
    "fireworks_ai": "https://api.fireworks.ai/inference/v1",
    "deepinfra": "https://api.deepinfra.com/v1/openai",
    "nvidia_nim": "https://integrate.api.nvidia.com/v1",
    "perplexity": "https://api.perplexity.ai/chat/completions",
    "sambanova": "https://api.sambanova.ai/v1",
}
_BARE_NAMES = {
    r"gpt-|o\d|chatgpt-|text-embedding-|whisper-|tts-|dall-e|omni-moderation": "openai",
    "claude-": "anthropic",
}
"""LiteLLM knows these models' providers without a prefix."""
_OWN_KEYS = {
    "azure": {"api_version": "api_version"},
    "bedrock": {"aws_region_name": "region", "aws_profile_name": "profile"},
    "gemini": {"vertex_project": "project", "vertex_location": "location"},
}
_PARAMETERS = (
    *("temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "stop", "seed", "logit_bias"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty", "reasoning_effort", "thinking"),
    *("response_format", "parallel_tool_calls", "chat_template_kwargs", "service_tier", "dimensions", "voice"),
    *("num_ctx", "keep_alive", "think"),
)
_PRICES = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cached_input",
}
_PLACEHOLDERS = ("none", "empty", "dummy", "fake", "fake-key", "not-needed", "n/a", "na")


class UnportableError(Exception):
    """Says why a deployment cannot be carried over."""


class Deployments:
    """The backends and models so far. Deployments with the same server and credentials share a backend."""

    def __init__(self, credentials: Entry) -> None:
        self.backends: dict[str, Json] = {}
        self.models: dict[str, Json] = {}
        self._credentials = {each["credential_name"].text(): each["credential_values"] for each in credentials}

    def add(self, deployment: Entry) -> None:
        name, params = deployment["model_name"].text(), deployment["litellm_params"]
        try:
            if not name or "*" in name[:-1]:
                raise UnportableError("it needs a `model_name`, with * only at its end")
            provider, model = _split(params)
            target = {"backend": self._backend(provider, params)} | _served(name, model)
        except UnportableError as error:
            deployment.leave(str(error))
            return
        for unneeded in ("mode", "id"):
            deployment["model_info"][unneeded].take()
        target |= _routing(params) | _parameters(params) | _price(params, deployment["model_info"])
        self.models.setdefault(name, {"targets": []})["targets"].append(target)

    def _backend(self, provider: str, params: Entry) -> str:
        stored = self._credentials.get(params["litellm_credential_name"].text(), params)

        def given(key: str) -> Entry:
            return params[key] or stored[key]

        kind, url = _TYPES.get(provider, "auto"), (given("api_base") or given("base_url")).text()
        key = given("api_key").text()
        if provider in _COMPATIBLE_HOSTS and not url:
            kind, url, key = "openai", _COMPATIBLE_HOSTS[provider], key or f"${{{provider.upper()}_API_KEY}}"
        elif kind in ("auto", "vllm", "azure") and not url:
            url = f"${{{provider.upper()}_API_BASE}}"
        elif kind == "openai" and url:
            kind = "auto"  # Mostly a self-hosted server, whose own repairs `openai` would miss.
        if kind == "azure":
            key = key or "${AZURE_API_KEY:-}"
        backend: Json = {"type": kind, "url": url, "api_key": "" if key.lower() in _PLACEHOLDERS else key}
        backend |= {ours: given(theirs).text() for theirs, ours in _OWN_KEYS.get(kind, {}).items()}
        if provider.startswith("vertex_ai"):
            backend["project"] = backend["project"] or "${VERTEXAI_PROJECT}"
        headers = (params["extra_headers"] or params["headers"]).members()
        backend["headers"] = {header: value.text() for header, value in headers.items()}
        backend["concurrency"] = params["max_parallel_requests"].number()
        return self._name_for(_filled(backend))

    def _name_for(self, backend: Json) -> str:
        for name, known in self.backends.items():
            if known == backend:
                return name
        host = re.match(r"https?://(?:[^/@]*@)?([a-zA-Z][\w-]*)[:/]", backend.get("url", "") + "/")
        stem = host[1] if host and host[1] != "localhost" else backend["type"].replace("auto", "server")
        name, number = stem, 1
        while name in self.backends:
            number += 1
            name = f"{stem}-{number}"
        self.backends[name] = backend
        return name


def _filled(section: Json) -> Json:
    return {key: value for key, value in section.items() if value}


def _split(params: Entry) -> tuple[str, str]:
    """The provider, and its name for the model."""
    spelt = params["model"].resolved()
    if spelt is None:
        raise UnportableError("its `model` is in a variable that is not set; set that, and import again")
    if not spelt:
        raise UnportableError("it has no `litellm_params.model`")
    params["model"].take()
    has_url = bool(params["api_base"] or params["base_url"])
    prefix, _, rest = spelt.partition("/")
    provider = params["custom_llm_provider"].text() or prefix
    model = rest if rest and prefix == provider else spelt
    if provider == "vertex_ai" and not model.startswith(("gemini", "text-", "*")):
        raise UnportableError("on Vertex AI, weir serves only Google's own models")
    if provider in _TYPES or provider in _COMPATIBLE_HOSTS:
        return provider, re.sub("^(converse|invoke|responses)/", "", model)
    for pattern, known in _BARE_NAMES.items():
        if re.match(pattern, spelt):
            return known, spelt
    if has_url and not rest:
        return "openai", spelt
    raise UnportableError("weir has no backend for its provider; if that speaks OpenAI's API, add it as type `openai`")


def _served(name: str, model: str) -> Json:
    if model == "*" and name.endswith("*"):
        return {}
    if "*" in model:
        raise UnportableError("weir passes on all that * matches, and cannot put a prefix before it")
    return {"model": literal(model)}


def _routing(params: Entry) -> Json:
    timeouts = {"total": params["timeout"].number(), "first_event": params["stream_timeout"].number()}
    routing = {"weight": params["weight"].number(), "priority": params["order"].number()}
    return _filled(routing | {"timeouts": _filled(timeouts)})


def _parameters(params: Entry) -> Json:
    defaults = {name: params[name].take() for name in _PARAMETERS if params[name]}
    defaults |= {name: value.take() for name, value in params["extra_body"].members().items()}
    drop = [name.text() for name in params["additional_drop_params"]]
    return _filled({"defaults": typed_parameters(defaults), "drop": drop})


def _price(params: Entry, info: Entry) -> Json:
    price: dict[str, Any] = {}
    for theirs, ours in _PRICES.items():
        given = params[theirs] or info[theirs]
        each = given.number()
        if isinstance(each, int | float):
            price[ours] = round(each * 1e6, 9)
        else:
            given.leave("a price must be a plain number")
    return {"price": {"input": 0} | price} if price else {}
