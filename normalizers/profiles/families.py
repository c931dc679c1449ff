"""Every built-in profile, and how its models are recognised. The first match wins, so the narrow ones come first."""

from typing import Any

from normalizers.dialects import catalog as d
from normalizers.dialects.grammar import Dialect
from normalizers.needs import Need
from normalizers.profiles import bases as b
from normalizers.profiles.profile import Profile


def _family(name: str, base: Profile, models: str, *signs: str, taught: Dialect | None = None, **more: Any) -> Profile:
    """`models` is a pattern for names, `signs` all occur in the template, and `taught` becomes the first dialect."""
    dialects = tuple(dict.fromkeys((taught, *base.dialects))) if taught else base.dialects
    return base.but(name=name, models=models, signs=signs, **{"dialects": dialects} | more)


_NO_SIZE = r"(?![\db]|\.\d+b)"  # In `llama-3b`, `llama-30b` and `gemma-2.6b` the number is not a version.
_SYSTEM_FIRST = frozenset({Need.SYSTEM_FIRST})

FAMILIES = (
    _family("deepseek-r1", b.DEEPSEEK, r"deepseek.?r1|r1.distill", thinks=True, always_thinks=True),
    _family("deepseek-v4.1", b.DEEPSEEK_DSML, r"deepseek.?v4[.p][1-9]", "｜DSML｜ ", taught=d.DEEPSEEK_V41),
    _family("deepseek-v4", b.DEEPSEEK_DSML, r"deepseek.?v4", taught=d.DEEPSEEK_V4),
    _family("deepseek-v3.2", b.DEEPSEEK_DSML, r"deepseek.?v3[.p]2", "｜DSML｜"),
    _family("deepseek-v3.1", b.DEEPSEEK, r"deepseek.?v3[.p]1", taught=d.DEEPSEEK_V31),
    _family("deepseek-v3", b.DEEPSEEK, r"deepseek", "<｜Assistant｜>"),
    _family(
        "functionary-v3.1", b.LLAMA_3, r"functionary.*v3\.1", "<|start_header_id|>", "<function=", taught=d.FUNCTION_TAG
    ),
    _family("functionary", b.FUNCTIONARY, r"functionary", "<|start_header_id|>", ">>>all"),
    _family("smollm2", b.SMOLLM2, rf"smollm(2|.2{_NO_SIZE})", "<|im_start|>", "named SmolLM"),
    _family("lfm2", b.CHATML, r"lfm.?2", "<|tool_call_start|>", dialects=(d.LFM2, d.BARE_PYTHON, d.HERMES)),
    _family("olmo-3", b.CHATML, rf"olmo.?3{_NO_SIZE}", "<|im_start|>", "<function_calls>", taught=d.OLMO),
    _family("kimi-k3", b.KIMI_K3, r"kimi.?k3", "<|end_of_msg|>"),
    _family("kimi-k2-thinking", b.KIMI_K2, r"kimi.?k2.*thinking", thinks=True),
    _family("kimi-k2", b.KIMI_K2, r"kimi.?k2", "<|im_middle|>"),
    _family("qwen-thinking", b.CHATML, r"qwq|thinking.2507", thinks=True, always_thinks=True),
    _family("qwen3.5", b.CHATML_XML, r"qwen.?3[.p][5-9](?!b)", thinks=True, needs=_SYSTEM_FIRST),
    _family("qwen3-coder", b.CHATML_XML, rf"qwen.?3.coder|nemotron.?3{_NO_SIZE}", "<|im_start|>", "<parameter="),
    _family(
        "qwen3",
        b.CHATML,
        rf"(qwen|smollm).?3{_NO_SIZE}(?!.*instruct)",
        "<|im_start|>",
        "enable_thinking",
        thinks=True,
    ),
    _family("chatml", b.CHATML, r"qwen|hermes|smollm|dolphin.?[23]", "<|im_start|>"),
    _family("codellama-70b", b.CODELLAMA_70B, r"code.?llama.70b", "Source: assistant"),
    _family("llama-4", b.LLAMA_4, rf"llama.?4{_NO_SIZE}", "<|header_start|>"),
    _family("llama-3", b.LLAMA_3, rf"llama.?v?3{_NO_SIZE}", "<|start_header_id|>"),
    _family("magistral", b.MISTRAL, r"magistral|ministral.*reasoning", "[THINK]", taught=d.MISTRAL, thinks=True),
    _family("mistral-small-3.2", b.MISTRAL, r"mistral.small.?3\.2", "[CALL_ID]", taught=d.MISTRAL_IDS),
    _family("devstral", b.MISTRAL, rf"devstral|ministral.?3{_NO_SIZE}", "[TOOL_CALLS]", "[ARGS]", taught=d.MISTRAL),
    _family("mistral", b.MISTRAL, r"mistral|mixtral|ministral|codestral|pixtral", "[TOOL_CALLS]"),
    _family("llama-2", b.LLAMA_2, rf"llama.?2{_NO_SIZE}|code.?llama", "[INST]", ignores_tools=True),
    _family("glm", b.GLM, rf"glm.?(4[.p][5-9]|5{_NO_SIZE})", "<arg_key>"),
    _family("granite-4.2", b.GRANITE, r"granite.?4\.[2-9]", "<|start_of_role|>", "<parameter=", taught=d.QWEN_XML),
    _family("granite-4", b.GRANITE, rf"granite.?4{_NO_SIZE}", "<|start_of_role|>", "</tool_call>"),
    _family("granite-3.2", b.GRANITE_3_2, r"granite.?3[.-]2(?!b)", "<|start_of_role|>", "my thought process"),
    _family("granite-3", b.GRANITE_3, r"granite", "<|start_of_role|>"),
    _family("gpt-oss", b.HARMONY, r"gpt.oss", "<|channel|>", "<|message|>"),
    _family("minimax-m3", b.MINIMAX_M3, r"minimax.?m3", "]<]minimax[>["),
    _family("minimax-m2", b.MINIMAX_M2, r"minimax.?m2", "<minimax:tool_call>", always_thinks=True),
    _family("minimax-m1", b.MINIMAX_M1, r"minimax", "<end_of_sentence>"),
    _family("seed-oss", b.SEED, r"seed.oss", "<seed:eos>"),
    _family("hunyuan", b.HUNYUAN, r"hunyuan"),
    _family("nova", b.NOVA, r"amazon.nova"),
    _family("functiongemma", b.FUNCTION_GEMMA, r"functiongemma", "<start_function_call>"),
    _family("gemma-4", b.GEMMA_4, rf"gemma.?4{_NO_SIZE}", "<|turn>"),
    _family("gemma-2", b.GEMMA_2, rf"gemma.?2{_NO_SIZE}", "<start_of_turn>", "System role not supported"),
    _family("gemma-3", b.GEMMA, r"gemma", "<start_of_turn>"),
    _family("phi", b.PHI, r"(?<![a-z])phi.?(3|4.?mini|4.?multi)", "<|assistant|>", "<|end|>"),
    _family("command-a", b.COMMAND, r"command.?(r7b|a(?![a-z]))", "<|START_ACTION|>"),
    _family("command-r", b.COMMAND, r"command.?r(?![a-z])", "<|CHATBOT_TOKEN|>", taught=d.COMMAND_R_PLUS),
)

CLOSED = Profile(
    name="closed",
    models=r"(^|[/.:])((chat)?gpt-(\d|audio|realtime)|o\d($|-)|codex-mini|claude|gemini|grok-)",
    closed=True,
    dialects=(d.HERMES,),
)

# For a model that nothing identifies: only markers that no honest answer holds outside code.
_DIALECTS = dict.fromkeys((d.HERMES, *d.DIALECTS.values(), *d.DSML_MISSPELLINGS))
GENERIC = Profile(
    name="generic",
    end_tokens=(
        *b.CHATML.end_tokens,
        *b.LLAMA_3.end_tokens,
        *b.COMMAND.end_tokens,
        "<|eot|>",
        "<end_of_turn>",
        "<｜end▁of▁sentence｜>",
        "<|return|>",
    ),
    headers=tuple(header for base in (b.CHATML, b.COMMAND, b.GEMMA, b.HARMONY, b.LLAMA_3) for header in base.headers),
    thinking=(*b.MISTRAL.thinking, *(x.thinking[0] for x in (b.COMMAND, b.GEMMA_4, b.HARMONY, b.MINIMAX_M3, b.SEED))),
    dialects=tuple(dialect for dialect in _DIALECTS if not dialect.ambiguous),
)

PROFILES = {profile.name: profile for profile in (*FAMILIES, GENERIC, CLOSED)}
