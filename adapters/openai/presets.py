"""The hosts that speak OpenAI's protocol, as data. Each name is a type of backend."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from adapters.gemini import UNSIGNED
from adapters.parameters import (
    BY_WEIR,
    DROPPED,
    ONE_CHOICE,
    REFUSED,
    SENT,
    ParameterRule,
    Parameters,
    Refused,
    Renamed,
    Sent,
    Stops,
    each,
)
from normalizers.needs import Need, Needs


@dataclass(frozen=True)
class Preset:
    """One host's address, and how it departs from OpenAI's protocol."""

    server: str
    url: str
    key_variable: str
    rules: Mapping[str, ParameterRule] = field(default_factory=dict)
    """Of a chat's parameters. Any other is sent."""
    by_model: Mapping[str, Mapping[str, ParameterRule]] = field(default_factory=dict)
    """More of them, for the models that match a pattern."""
    needs: Needs = frozenset()
    longest_call_id: int | None = None
    message_fields: tuple[str, ...] | None = None
    """If it refuses a message with a field that it does not know, those that it knows beyond the essential."""
    sealed: tuple[str, ...] = ()
    """Fields of its messages and calls that it wants back, and that no other host may see."""
    unsigned_call: Mapping[str, object] = field(default_factory=dict)
    """Stands in for the sealed fields of a turn's first call, when another vendor made it."""
    reasoning_only_in_total: bool = False
    """Reasoning tokens show only in the total."""

    @property
    def is_public(self) -> bool:
        return self.url.startswith("https:")

    def parameters(self, model: str) -> Parameters:
        rules = dict(self.rules)
        for pattern, more in self.by_model.items():
            if re.search(pattern, model):
                rules |= more
        return Parameters(self.server, rules, SENT)


_OPEN_SAMPLING = each(DROPPED, "top_k min_p repetition_penalty chat_template_kwargs")
_BOOKKEEPING = each(DROPPED, "store metadata safety_identifier prompt_cache_retention verbosity cache_control")
_OLD_LIMIT = {"max_completion_tokens": Renamed("max_tokens")}
_OF_SERVERS = {
    "stop": Stops("stop"),
    "include_stop_str_in_output": BY_WEIR,
    **each(REFUSED, "best_of use_beam_search"),
    **each(Refused("Use `response_format`"), "guided_json guided_regex guided_choice guided_grammar"),
}
"""vLLM's additions to the protocol, which every other host refuses or, worse, ignores."""
_PLAIN_HISTORY = frozenset({Need.NO_DEVELOPER_ROLE, Need.NO_PAST_REASONING})

OPENAI = Preset(
    "OpenAI",
    "https://api.openai.com/v1",
    "OPENAI_API_KEY",
    {**_OF_SERVERS, **_OPEN_SAMPLING, "cache_control": DROPPED, "stop": Stops("stop", most=4)},
    {r"^(o\d|gpt-[5-9])": {"max_tokens": Renamed("max_completion_tokens"), "stop": BY_WEIR}},
    frozenset({Need.NO_PAST_REASONING}),
    longest_call_id=40,
)
PRESETS = {
    "openai": OPENAI,
    "groq": Preset(
        "Groq",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        {
            **_OF_SERVERS,
            **_OPEN_SAMPLING,
            **_BOOKKEEPING,
            **each(REFUSED, "logprobs top_logprobs logit_bias"),
            **each(DROPPED, "prompt_cache_key prediction"),
            "n": ONE_CHOICE,
            "stop": Stops("stop", most=4),
        },
        needs=_PLAIN_HISTORY,
        message_fields=(),
    ),
    "mistral": Preset(
        "Mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        {
            **_OF_SERVERS,
            **_BOOKKEEPING,
            **_OLD_LIMIT,
            **each(DROPPED, "user min_p chat_template_kwargs"),
            "metadata": SENT,
            "seed": Renamed("random_seed"),
            "temperature": Sent(most=1.5),
            "logit_bias": REFUSED,
            "stream_options": BY_WEIR,
        },
        needs=_PLAIN_HISTORY | {Need.SHORT_CALL_IDS},
        message_fields=("prefix",),
    ),
    "deepseek": Preset(
        "DeepSeek",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        {**_OF_SERVERS, **_OPEN_SAMPLING, **_OLD_LIMIT, "n": ONE_CHOICE, "logit_bias": REFUSED, "seed": DROPPED},
        needs=frozenset({Need.NO_DEVELOPER_ROLE, Need.PAST_REASONING}),
        sealed=("reasoning_content",),
    ),
    "openrouter": Preset(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        {**_OF_SERVERS, "n": ONE_CHOICE},
        sealed=("reasoning_details",),
    ),
    "together": Preset(
        "Together",
        "https://api.together.xyz/v1",
        "TOGETHER_API_KEY",
        {**_OF_SERVERS, **_BOOKKEEPING, **_OLD_LIMIT},
        needs=frozenset({Need.NO_DEVELOPER_ROLE}),
    ),
    "xai": Preset(
        "xAI",
        "https://api.x.ai/v1",
        "XAI_API_KEY",
        {**_OF_SERVERS, **_OPEN_SAMPLING, "logit_bias": REFUSED},
        {r"^grok-(3-mini|[4-9]|code)": {**each(DROPPED, "frequency_penalty presence_penalty"), "stop": BY_WEIR}},
        _PLAIN_HISTORY,
    ),
    "cerebras": Preset(
        "Cerebras",
        "https://api.cerebras.ai/v1",
        "CEREBRAS_API_KEY",
        {**_OF_SERVERS, **_OPEN_SAMPLING, **_BOOKKEEPING, "n": ONE_CHOICE, "stop": Stops("stop", most=4)},
        needs=frozenset({Need.NO_DEVELOPER_ROLE}),
        message_fields=("name", "reasoning"),
    ),
    "sglang": Preset(
        "SGLang",
        "http://127.0.0.1:30000/v1",
        "SGLANG_API_KEY",
        {**_OF_SERVERS, "repeat_penalty": Renamed("repetition_penalty")},
        needs=frozenset({Need.NO_DEVELOPER_ROLE}),
    ),
    "gemini-openai": Preset(
        "Gemini (compatible)",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        {
            **_OF_SERVERS,
            "stop": Stops("stop", most=5),
            **_OPEN_SAMPLING,
            **_BOOKKEEPING,
            **each(DROPPED, "seed frequency_penalty presence_penalty prompt_cache_key"),
            "logit_bias": REFUSED,
        },
        needs=frozenset({Need.NO_PAST_REASONING}),
        sealed=("extra_content", "thought_signature"),
        unsigned_call={"extra_content": {"google": {"thought_signature": UNSIGNED}}},
        reasoning_only_in_total=True,
    ),
}
