"""Every built-in profile, and how its models are recognised. The first match wins, so the narrow ones come first."""

from typing import Any

from normalizers.dialects import catalog as d
from normalizers.dialects.grammar import Dialect
from normalizers.needs import Need
from normalizers.profiles import bases as b
from normalizers.profiles.profile import Profile, Thinking, distinct


def _family(name: str, base: Profile, models: str, *signs: str, taught: Dialect | None = None, **more: Any) -> Profile:
    """`models` is a pattern for names, `signs` all occur in the template, and `taught` becomes the first dialect."""
    if taught:
        base = base.but(dialects=distinct(taught, *base.dialects))
    return base.but(name=name, models=models, signs=signs, **more)


_NO_SIZE = r"(?![\db]|\.\d+b)"  # In `llama-3b`, `llama-30b` and `gemma-2.6b` the number is not a version.
_SYSTEM_FIRST = frozenset({Need.SYSTEM_FIRST})

_ALWAYS: dict[str, Any] = {"thinks": True, "always_thinks": True}
_WRITE_QWEN_XML = rf"qwen.?3.coder|(nemotron|lfm).?3{_NO_SIZE}|mimo.v2[.p][6-9]"
_KIMI_VL_THINKING = (Thinking("◁think▷", ("◁/think▷",)), b.THINK)

FAMILIES = (
    _family("apertus", b.APERTUS, r"apertus", "<|assistant_start|>"),
    _family("apriel-1.6", b.APRIEL, r"apriel.?1[.p][6-9]", "Here are my reasoning steps:", **_ALWAYS),
    _family("apriel", b.APRIEL, r"apriel", "<|assistant|>", "<|end|>", "<tool_calls>"),
    _family("beam", b.HARMONY, r"(^|/)beam($|[-_:.\d])", "<rfl:parameter", dialects=(d.HERMES, d.BEAM, d.HARMONY)),
    _family("dots", b.OPEN, r"dots.?3", "<dots_function_call>", taught=d.DOTS),
    _family("ernie-5", b.ERNIE_5, rf"ernie.?5{_NO_SIZE}", "<|ernie:im_end|>"),
    _family("ernie-thinking", b.ERNIE_4, r"ernie.?4.*thinking", **_ALWAYS),
    _family("firefunction", b.LLAMA_3, r"firefunction", "<|start_header_id|>", "functools", taught=d.PHI_FUNCTOOLS),
    _family("gigachat-3.5", b.GIGACHAT, r"gigachat.?(3[.p][5-9]|[4-9](?!\d|b))", "｜GCML｜", taught=d.GIGACHAT_35),
    _family("gigachat-3.1", b.GIGACHAT, r"gigachat.?3[.p]1", "<|role_sep|>", "<|function_call|>", taught=d.GIGACHAT_31),
    _family("gigachat-3", b.GIGACHAT, r"gigachat.?3", "<|role_sep|>"),
    _family("hy3", b.HY, r"(?<![a-z])hy.?3", "<｜hy_"),
    _family("hy4", b.HY, r"(?<![a-z])hy.?[4-9](?!\d|b)", taught=d.HY4),
    _family("inkling", b.INKLING, r"inkling", "<|message_model|>"),
    _family("iquest", b.OPEN, r"iquest.?q\d", "<iquest_tool_call>", taught=d.IQUEST),
    _family("k2-horizon", b.K2_HORIZON, r"k2.horizon", "<|ifm|im_start|>", **_ALWAYS),
    _family("kimi-vl", b.KIMI_K2, r"kimi.?vl", thinking=_KIMI_VL_THINKING, needs=frozenset()),
    _family("laguna", b.OPEN, r"laguna", "<assistant>", "<arg_key>", taught=d.GLM, soft_end_tokens=("</assistant>",)),
    _family("ling", b.LING, rf"(?<![a-z])ling.?3{_NO_SIZE}", "<|role_end|>", "<arg_key>"),
    _family("llama-nemotron", b.LLAMA_3, r"llama.*nemotron", taught=d.NEMOTRON),
    _family("llm-jp", b.HARMONY, rf"llm.jp.?4{_NO_SIZE}", needs=frozenset()),
    _family("minicpm5", b.CHATML, rf"minicpm.?5{_NO_SIZE}", "<|im_start|>", "<param name=", taught=d.MINICPM),
    _family("muse", b.MUSE, r"muse.(glimmer|spark)", "<atem:"),
    _family("plamo", b.PLAMO, rf"plamo.?3{_NO_SIZE}", "<|plamo:"),
    _family("solar-open", b.SOLAR, r"solar.open", "<|begin|>", "<|content|>"),
    _family("step-3.5", b.CHATML_XML, r"(?<![a-z])step(fun)?.?3[.p][5-9]", **_ALWAYS),
    _family("step-3", b.DEEPSEEK, r"stepfun.*step.?3(?![.\d])|^step3(-fp8)?$", "<steptml:", taught=d.STEP3, **_ALWAYS),
    _family("toolace", b.LLAMA_3, r"toolace", taught=d.BARE_PYTHON),
    _family("xing", b.OPEN, r"(?<![a-z])xing.?4", "<param_key>", taught=d.XING),
    _family("zaya", b.CHATML_XML, r"zaya.?1", "<zyphra_tool_call>", taught=d.ZAYA),
    _family("deepseek-r1", b.DEEPSEEK, r"deepseek.?r1|r1.distill", **_ALWAYS),
    _family("deepseek-v4.1", b.DEEPSEEK_DSML, r"deepseek.?v(4[.p][1-9]|[5-9])", "｜DSML｜ ", taught=d.DEEPSEEK_V41),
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
    _family("olmo-3-think", b.CHATML, r"olmo.?3.*think", taught=d.OLMO, **_ALWAYS),
    _family("olmo-3", b.CHATML, rf"olmo.?3{_NO_SIZE}", "<|im_start|>", "<function_calls>", taught=d.OLMO),
    _family("kimi-k3", b.KIMI_K3, r"kimi.?k[3-9]", "<|end_of_msg|>"),
    _family("kimi-k2-thinking", b.KIMI_K2, r"kimi.?k2.*thinking", thinks=True),
    _family("kimi-k2", b.KIMI_K2, r"kimi.?k2", "<|im_middle|>"),
    _family("qwen-thinking", b.CHATML, r"qwq|thinking.2507|qwen.?3.(vl|next).*thinking", **_ALWAYS),
    _family("qwen3.5", b.CHATML_XML, rf"qwen.?3[.p][5-9](?!b)|qwen.?[4-9]{_NO_SIZE}", thinks=True, needs=_SYSTEM_FIRST),
    _family("qwen3-coder", b.CHATML_XML, _WRITE_QWEN_XML, "<|im_start|>", "<parameter="),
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
    _family("mistral-small-3.2", b.MISTRAL, r"mistral.small.?(3\.2|2506)", "[CALL_ID]", taught=d.MISTRAL_IDS),
    _family("devstral", b.MISTRAL, rf"devstral|ministral.?3{_NO_SIZE}", "[TOOL_CALLS]", "[ARGS]", taught=d.MISTRAL),
    _family("mistral", b.MISTRAL, r"mistral|mixtral|ministral|codestral|pixtral", "[TOOL_CALLS]"),
    _family("llama-2", b.LLAMA_2, rf"llama.?2{_NO_SIZE}|code.?llama", "[INST]", ignores_tools=True),
    _family("glm-5.3", b.GLM, r"glm.?5[.p][3-9](?!b)", **_ALWAYS),
    _family("glm", b.GLM, rf"glm.?(4[.p][5-9]|5{_NO_SIZE})", "<arg_key>"),
    _family("granite-4.2", b.GRANITE, r"granite.?4\.[2-9]", "<|start_of_role|>", "<parameter=", taught=d.QWEN_XML),
    _family("granite-4", b.GRANITE, rf"granite.?4{_NO_SIZE}", "<|start_of_role|>", "</tool_call>"),
    _family("granite-3.2", b.GRANITE_3_2, r"granite.?3[.-]2(?!b)", "<|start_of_role|>", "my thought process"),
    _family("granite-3", b.GRANITE_3, r"granite", "<|start_of_role|>"),
    _family("gpt-oss", b.HARMONY, r"gpt.oss", "<|channel|>", "<|message|>"),
    _family("minimax-m3", b.MINIMAX_M3, r"minimax.?m[3-9]", "]<]minimax[>["),
    _family("minimax-m2", b.MINIMAX_M2, r"minimax.?m2", "<minimax:tool_call>", always_thinks=True),
    _family("minimax-m1", b.MINIMAX_M1, r"minimax", "<end_of_sentence>"),
    _family("seed-oss", b.SEED, r"seed.oss", "<seed:eos>"),
    _family("hunyuan", b.HUNYUAN, r"hunyuan"),
    _family("nova", b.NOVA, r"amazon.nova"),
    _family("functiongemma", b.FUNCTION_GEMMA, r"functiongemma", "<start_function_call>"),
    _family("gemma-4", b.GEMMA_4, rf"gemma.?[4-9]{_NO_SIZE}", "<|turn>"),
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
_DIALECTS = distinct(d.HERMES, *d.DIALECTS.values(), *d.DSML_MISSPELLINGS)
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
