"""Reads a request into the groups that answer it. What the engine cannot honour is refused, never ignored."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from local_engine.api.fields import Fields
from local_engine.api.prompts import chat_prompt, completion_prompts, completion_tokens
from local_engine.core.choice import SamplingParams
from local_engine.core.groups import BeamSearch, BestOf, ParallelSamples, SequenceGroup
from local_engine.errors import RequestError
from local_engine.startup import LoadedModel
from local_engine.text.grammar import Grammar
from local_engine.text.tokenizer import Tokenizer

MAX_CHOICES = 128
MAX_LOGPROBS = 20
SUPPRESSED = -1e4  # A bias that rules a token out, unless a grammar allows no other.
MAX_STOPS, MAX_STOP_LENGTH = 64, 1000
UNSUPPORTED = (
    *("audio", "functions", "suffix", "web_search_options"),
    *("allowed_token_ids", "bad_words", "continue_final_message", "min_tokens", "prompt_logprobs"),
    *("grammar", "guided_choice", "guided_grammar", "guided_json", "guided_regex", "structured_outputs"),
)


@dataclass(frozen=True)
class Request:
    """A chat or a completion request, checked and tokenized."""

    groups: list[SequenceGroup]  # One for each prompt.
    echoes: list[str]  # What each prompt's choices begin with.
    stream: bool
    include_usage: bool
    logprobs: bool


def read_chat(body: Fields, model: LoadedModel, require_fit: Callable[[int], None]) -> Request:
    wanted = body.get("logprobs", False)
    alternatives = body.integer("top_logprobs", 0, 0, MAX_LOGPROBS)
    sampling = _sampling(
        body, model, model.defaults.max_new_tokens or model.max_context, alternatives if wanted else None
    )
    if body.raw.get("tool_choice") not in (None, "auto", "none") and not sampling.grammar:
        raise body.wrong("tool_choice", "auto or none, unless response_format gives the call's schema")
    if body.get("modalities", ["text"]) != ["text"]:
        raise body.wrong("modalities", "text alone")
    require_fit(_width(body)[1])
    return _request(body, model, sampling, [chat_prompt(body, model)], [""])


def read_completion(body: Fields, model: LoadedModel, require_fit: Callable[[int], None]) -> Request:
    alternatives = body.integer("logprobs", 0, 0, MAX_LOGPROBS) if "logprobs" in body else None
    sampling = _sampling(body, model, 16, alternatives)
    echo = body.get("echo", False)
    if echo and alternatives is not None:
        raise RequestError("The bundled engine has no logprobs for a prompt: drop echo or logprobs.", "echo")
    prompts = completion_prompts(body)
    require_fit(_width(body)[1] * len(prompts))
    tokens = [completion_tokens(prompt, model) for prompt in prompts]
    echoes = [_text(prompt, model.tokenizer) if echo else "" for prompt in prompts]
    return _request(body, model, sampling, tokens, echoes)


def _text(prompt: str | list[int], tokenizer: Tokenizer) -> str:
    return prompt if isinstance(prompt, str) else b"".join(map(tokenizer.bytes_of, prompt)).decode(errors="replace")


def _width(body: Fields) -> tuple[int, int]:
    n = body.integer("n", 1, 1, MAX_CHOICES)
    return n, body.integer("best_of", n, n, MAX_CHOICES)


def _request(
    body: Fields, model: LoadedModel, sampling: SamplingParams, prompts: list[list[int]], echoes: list[str]
) -> Request:
    n, width = _width(body)
    beams, stream = body.get("use_beam_search", False), body.get("stream", False)
    if stream and (beams or width > n):
        raise body.wrong("stream", "false with beam search or with best_of above n")

    def group(prompt: list[int]) -> SequenceGroup:
        fitted = replace(sampling, max_tokens=min(sampling.max_tokens, model.max_context - len(prompt)))
        if beams:
            return BeamSearch(prompt, fitted, model.tokenizer, n, width, body.number("length_penalty", 1, -10, 10))
        if width > n:
            return BestOf(prompt, fitted, model.tokenizer, n, width)
        return ParallelSamples(prompt, fitted, model.tokenizer, n)

    include_usage = body.child("stream_options").get("include_usage", False)
    return Request([group(prompt) for prompt in prompts], echoes, stream, include_usage, sampling.logprobs is not None)


def _sampling(body: Fields, model: LoadedModel, max_tokens: int, logprobs: int | None) -> SamplingParams:
    for name in UNSUPPORTED:
        if body.raw.get(name):
            raise RequestError(f"The bundled engine does not support {name}: leave it out.", name)
    defaults = model.defaults
    suppressed = dict.fromkeys(defaults.suppress_tokens, SUPPRESSED)
    return SamplingParams(
        max_tokens=body.integer("max_completion_tokens", body.integer("max_tokens", max_tokens, 1), 1),
        temperature=body.number("temperature", defaults.temperature, 0, 100),
        top_p=body.number("top_p", defaults.top_p, 0, 1),
        top_k=max(body.integer("top_k", defaults.top_k, -1), 0),
        min_p=body.number("min_p", defaults.min_p, 0, 1),
        presence_penalty=body.number("presence_penalty", defaults.presence_penalty, -2, 2),
        frequency_penalty=body.number("frequency_penalty", defaults.frequency_penalty, -2, 2),
        repetition_penalty=body.number("repetition_penalty", defaults.repetition_penalty, 0.01, 100),
        logit_bias=suppressed | _logit_bias(body, model.tokenizer.vocabulary),
        seed=body.integer("seed", 0, -(2**63), 2**64) if "seed" in body else None,
        logprobs=logprobs,
        grammar=_grammar(body.child("response_format"), model.tokenizer),
        stop=_stops(body) if "stop" in body else defaults.stop_strings,
        stop_token_ids=_stop_tokens(body),
        include_stop=body.get("include_stop_str_in_output", False),
        ignore_eos=body.get("ignore_eos", False),
        skip_special_tokens=body.get("skip_special_tokens", False),
    )


def _logit_bias(body: Fields, vocabulary: int) -> dict[int, float]:
    biases = body.child("logit_bias")
    if not all(key.isdecimal() and len(key) < 10 and int(key) < vocabulary for key in biases.raw):
        raise body.wrong("logit_bias", f"keyed by token ids from 0 to {vocabulary - 1}")
    return {int(key): biases.number(key, 0, -100, 100) for key in biases.raw}


def _stops(body: Fields) -> tuple[str, ...]:
    stops = [body.raw["stop"]] if isinstance(body.raw.get("stop"), str) else body.get("stop", list[str]())
    if len(stops) > MAX_STOPS or not all(isinstance(stop, str) and len(stop) <= MAX_STOP_LENGTH for stop in stops):
        raise body.wrong("stop", f"up to {MAX_STOPS} strings of up to {MAX_STOP_LENGTH} characters")
    return tuple(filter(None, stops))


def _stop_tokens(body: Fields) -> frozenset[int]:
    tokens = body.get("stop_token_ids", list[int]())
    if len(tokens) > MAX_STOPS or not all(type(token) is int for token in tokens):
        raise body.wrong("stop_token_ids", f"up to {MAX_STOPS} token ids")
    return frozenset(tokens)


def _grammar(response_format: Fields, tokenizer: Tokenizer) -> Grammar | None:
    match response_format.get("type", "text"):
        case "text":
            return None
        case "json_object":
            return Grammar.for_schema({"type": "object"}, tokenizer)
        case "json_schema":
            return Grammar.for_schema(response_format.child("json_schema").get("schema", {"type": "object"}), tokenizer)
    raise response_format.wrong("type", "text, json_object or json_schema")
