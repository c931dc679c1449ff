"""Every built-in profile, as data. The first whose pattern matches a name wins, so the narrow ones come first."""

from dataclasses import replace
from typing import Any

from normalizers.dialects import catalog as d
from normalizers.needs import Need
from normalizers.profiles.profile import Profile, Thinking

THINK = Thinking("<think>", ("</think>",))
_BRACKET_THINK = Thinking("[THINK]", ("[/THINK]",))
_START_THINKING = Thinking("<|START_THINKING|>", ("<|END_THINKING|>",))
_SEED_THINK = Thinking("<seed:think>", ("</seed:think>",))
_MM_THINK = Thinking("<mm:think>", ("</mm:think>",))
_THOUGHT_CHANNEL = Thinking("<|channel>thought", ("<channel|>",))
_ANALYSIS_CHANNEL = Thinking("<|channel|>analysis<|message|>", ("<|end|>",))


def _like(base: Profile, name: str, models: str, *signs: str, **changes: Any) -> Profile:
    return replace(base, name=name, models=models, signs=signs, **changes)


CLOSED = Profile(
    name="closed",
    models=r"(^|[/.:])((chat)?gpt-(\d|audio)|o\d($|-)|claude|gemini|grok-)",
    closed=True,
    dialects=(d.HERMES,),
)

_OPEN = Profile(name="", thinking=(THINK,), dialects=(d.HERMES,))

_CHATML = replace(
    _OPEN,
    end_tokens=("<|im_end|>", "<|endoftext|>"),
    prompt_tokens=("<|im_start|>",),
    headers=("<|im_start|>assistant",),
    dialects=(d.HERMES, d.QWEN_XML),
)
_QWEN_XML = replace(_CHATML, dialects=(d.QWEN_XML, d.HERMES))
_LLAMA = replace(
    _OPEN,
    end_tokens=("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"),
    prompt_tokens=("<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>"),
    headers=("<|start_header_id|>assistant<|end_header_id|>",),
    bare_headers=("assistant\n",),
    dialects=(
        d.LLAMA_JSON,
        d.FUNCTION_TAG,
        d.LLAMA_TAGGED_PYTHON,
        d.LLAMA_BUILT_IN,
        d.BARE_PYTHON,
        d.HERMES,
    ),
    result="{name} returned: {content}",
)
_INSTRUCT = replace(
    _OPEN,
    end_tokens=("</s>[INST]", "</s> [INST]", "</s><s>[INST]"),
    soft_end_tokens=("</s>",),
    prompt_tokens=("<s>[INST]", "[INST]", "[/INST]"),
    needs=frozenset({Need.ALTERNATING_ROLES}),
)
_MISTRAL = replace(
    _INSTRUCT,
    thinking=(THINK, _BRACKET_THINK),
    dialects=(d.MISTRAL_LIST, d.MISTRAL, d.MISTRAL_IDS, d.MISTRAL_STRIPPED, d.HERMES),
    result="[TOOL_RESULTS]{content}[/TOOL_RESULTS]",
    needs=frozenset({Need.ALTERNATING_ROLES, Need.SHORT_CALL_IDS}),
)
_NEW_MISTRAL = replace(_MISTRAL, dialects=(d.MISTRAL, *_MISTRAL.dialects))
_DSML = (d.DEEPSEEK_V32, d.DEEPSEEK_V4, d.DEEPSEEK_V41, *d.DSML_MISSPELLINGS)
_DEEPSEEK = replace(
    _OPEN,
    end_tokens=("<｜end▁of▁sentence｜>", "<｜User｜>"),
    prompt_tokens=("<｜begin▁of▁sentence｜>", "<｜User｜>"),
    headers=("<｜Assistant｜>",),
    dialects=(d.DEEPSEEK_V3, d.DEEPSEEK_V31, *_DSML, d.HERMES),
    result="<｜tool▁output▁begin｜>{content}<｜tool▁output▁end｜>",
)
_DEEPSEEK_DSML = replace(_DEEPSEEK, dialects=(*_DSML, d.DEEPSEEK_V31, d.HERMES), result="<result>{content}</result>")
_GEMMA = replace(
    _OPEN,
    end_tokens=("<end_of_turn>", "<eos>"),
    prompt_tokens=("<bos>", "<start_of_turn>"),
    headers=("<start_of_turn>model",),
    dialects=(d.TOOL_CODE, d.BARE_PYTHON, d.HERMES),
    result="```tool_output\n{content}\n```",
    ignores_tools=True,
    needs=frozenset({Need.ALTERNATING_ROLES}),
)
_GRANITE = replace(
    _OPEN,
    end_tokens=("<|end_of_text|>",),
    prompt_tokens=("<|start_of_role|>", "<|end_of_role|>"),
    headers=("<|start_of_role|>assistant<|end_of_role|>",),
    dialects=(d.HERMES, d.QWEN_XML),
)
_MINIMAX = replace(_OPEN, end_tokens=("[e~[",), headers=("]~b]ai",), thinks=True)
_COMMAND = replace(
    _OPEN,
    end_tokens=("<|END_OF_TURN_TOKEN|>", "<|END_RESPONSE|>", "<|END_TEXT|>"),
    prompt_tokens=("<BOS_TOKEN>", "<|START_OF_TURN_TOKEN|>"),
    headers=("<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>", "<|START_RESPONSE|>", "<|START_TEXT|>"),
    thinking=(_START_THINKING, THINK),
    dialects=(d.COMMAND_R, d.COMMAND_R_PLUS, d.HERMES),
    result="<results>\n{content}\n</results>",
)
_HARMONY = replace(
    _OPEN,
    end_tokens=("<|return|>", "<|call|>", "<|start|>user", "<|start|>functions."),
    headers=(
        "<|start|>assistant",
        "<|channel|>final<|message|>",
        "<|channel|>final <|constrain|>json<|message|>",
        "<|channel|>final <|constrain|>JSON<|message|>",
        "<|channel|>commentary<|message|>",
    ),
    segment_end="<|end|>",
    thinking=(_ANALYSIS_CHANNEL, Thinking("analysis", ("assistantfinal", "assistantcommentary"), bare=True), THINK),
    thinks=True,
    dialects=(d.HERMES, d.HARMONY),  # Its template refuses a message that holds a channel token.
    needs=frozenset({Need.SINGLE_CALLS}),
)

FAMILIES = (
    _like(_DEEPSEEK, "deepseek-r1", r"deepseek.?r1|r1.distill", thinks=True, always_thinks=True),
    _like(_DEEPSEEK_DSML, "deepseek-v4.1", r"deepseek.?v4\.[1-9]", "｜DSML｜ ", dialects=(d.DEEPSEEK_V41, *_DSML)),
    _like(_DEEPSEEK_DSML, "deepseek-v4", r"deepseek.?v4", dialects=(d.DEEPSEEK_V4, *_DSML, d.HERMES)),
    _like(_DEEPSEEK_DSML, "deepseek-v3.2", r"deepseek.?v3\.2", "｜DSML｜"),
    _like(_DEEPSEEK, "deepseek-v3.1", r"deepseek.?v3\.1", dialects=(d.DEEPSEEK_V31, *_DEEPSEEK.dialects)),
    _like(_DEEPSEEK, "deepseek-v3", r"deepseek", "<｜Assistant｜>"),
    _like(
        _LLAMA,
        "functionary-v3.1",
        r"functionary.*v3\.1",
        "<|start_header_id|>",
        "<function=",
        dialects=(d.FUNCTION_TAG, *_LLAMA.dialects),
    ),
    _like(
        _LLAMA,
        "functionary",
        r"functionary",
        "<|start_header_id|>",
        ">>>all",
        bare_headers=("assistant\n", "all\n", ">>>all\n"),
        dialects=(d.FUNCTIONARY, d.FUNCTIONARY_FIRST, d.FUNCTION_TAG, d.HERMES),
    ),
    _like(
        _CHATML,
        "smollm2",
        r"smollm.?2",
        "<|im_start|>",
        "named SmolLM",
        dialects=(d.SMOLLM2,),
        # Given a result in tags, or in a turn of its own, this model makes the call again.
        result="{name} returned: {content}",
        after_results="Now answer my question in plain text.",
        ignores_tools=True,
    ),
    _like(_CHATML, "lfm2", r"lfm.?2", "<|tool_call_start|>", dialects=(d.LFM2, d.BARE_PYTHON, d.HERMES)),
    _like(_CHATML, "olmo-3", r"olmo.?3", "<|im_start|>", "<function_calls>", dialects=(d.OLMO, d.HERMES)),
    _like(
        _OPEN,
        "kimi-k3",
        r"kimi.?k3",
        "<|end_of_msg|>",
        end_tokens=("<|end_of_msg|>",),
        thinks=True,
        thinking=(Thinking("<|open|>think<|sep|>", ("<|close|>think<|sep|>",)), THINK),
        dialects=(d.KIMI_K3, d.HERMES),
    ),
    _like(
        _OPEN,
        "kimi-k2",
        r"kimi.?k2",
        "<|im_middle|>",
        end_tokens=("<|im_end|>",),
        headers=("<|im_assistant|>assistant<|im_middle|>",),
        dialects=(d.KIMI_K2, d.HERMES),
        result="## Return of {name}\n{content}",
        needs=frozenset({Need.NUMBERED_CALL_IDS}),
    ),
    _like(_CHATML, "qwen-thinking", r"qwq|qwen.*thinking.2507", thinks=True, always_thinks=True),
    _like(_QWEN_XML, "qwen3.5", r"qwen.?3\.[5-9](?!b)", thinks=True, needs=frozenset({Need.SYSTEM_FIRST})),
    _like(_QWEN_XML, "qwen3-coder", r"qwen.?3.coder|nemotron.?3", "<|im_start|>", "<parameter="),
    _like(_CHATML, "qwen3", r"qwen.?3(?![\db]|.*instruct)|smollm.?3", thinks=True),
    _like(_CHATML, "chatml", r"qwen|hermes", "<|im_start|>"),
    _like(
        _OPEN,
        "codellama-70b",
        r"codellama.70b",
        "Source: assistant",
        end_tokens=("<step>", " Source: assistant\nEOT: true"),
        soft_end_tokens=("</s>",),
        ignores_tools=True,
    ),
    _like(
        _LLAMA,
        "llama-4",
        r"llama.?4(?![\db])",
        "<|header_start|>",
        end_tokens=("<|eot|>", "<|eom|>", "<|end_of_text|>"),
        prompt_tokens=("<|header_start|>", "<|header_end|>"),
        headers=("<|header_start|>assistant<|header_end|>",),
        bare_headers=(),
        dialects=(d.LLAMA_PYTHON, *_LLAMA.dialects),
    ),
    _like(_LLAMA, "llama-3", r"llama.?v?3(?![\db])", "<|start_header_id|>"),
    _like(_NEW_MISTRAL, "magistral", r"magistral|ministral.*reasoning", "[THINK]", thinks=True),
    _like(
        _MISTRAL, "mistral-small-3.2", r"mistral.small.?3\.2", "[CALL_ID]", dialects=(d.MISTRAL_IDS, *_MISTRAL.dialects)
    ),
    _like(_NEW_MISTRAL, "devstral", r"devstral|ministral.?3(?!b)", "[TOOL_CALLS]", "[ARGS]"),
    _like(_MISTRAL, "mistral", r"mistral|mixtral|ministral|codestral|pixtral", "[TOOL_CALLS]"),
    _like(_INSTRUCT, "llama-2", r"llama.?2(?!\d)|codellama", "[INST]", ignores_tools=True),
    _like(
        _OPEN,
        "glm",
        r"glm.?(4\.[5-9]|5)",
        "<arg_key>",
        end_tokens=("<|user|>", "<|observation|>", "<|endoftext|>"),
        headers=("<|assistant|>",),
        thinks=True,
        dialects=(d.GLM, d.HERMES),
    ),
    _like(
        _GRANITE,
        "granite-4.2",
        r"granite.?4\.[2-9]",
        "<|start_of_role|>",
        "<parameter=",
        dialects=(d.QWEN_XML, d.HERMES),
    ),
    _like(_GRANITE, "granite-4", r"granite.?4", "<|start_of_role|>", "</tool_call>"),
    _like(
        _GRANITE,
        "granite-3",
        r"granite",
        "<|start_of_role|>",
        thinking=(
            replace(THINK, answer=("<response>", "</response>")),
            Thinking("Here is my thought process:", ("Here is my response:", "Here's my response:")),
            Thinking("Here's my thought process:", ("Here is my response:", "Here's my response:")),
        ),
        dialects=(d.GRANITE, d.GRANITE_FUNCTION, d.HERMES),
    ),
    _like(_HARMONY, "gpt-oss", r"gpt.oss", "<|channel|>", "<|message|>"),
    _like(
        _MINIMAX,
        "minimax-m3",
        r"minimax.?m3",
        "]<]minimax[>[",
        thinking=(_MM_THINK, THINK),
        dialects=(d.MINIMAX_M3, d.HERMES),
    ),
    _like(
        _MINIMAX,
        "minimax-m2",
        r"minimax.?m2",
        "<minimax:tool_call>",
        always_thinks=True,
        dialects=(d.MINIMAX_M2, d.HERMES),
    ),
    _like(
        _OPEN,
        "minimax-m1",
        r"minimax",
        "<end_of_sentence>",
        end_tokens=("<end_of_sentence>",),
        thinks=True,
        dialects=(d.MINIMAX_M1, d.HERMES),
    ),
    _like(
        _OPEN,
        "seed-oss",
        r"seed.oss",
        "<seed:eos>",
        end_tokens=("<seed:eos>",),
        thinking=(_SEED_THINK, THINK),
        thinks=True,
        dialects=(d.SEED_XML, d.HERMES),
    ),
    _like(
        _OPEN,
        "hunyuan",
        r"hunyuan",
        end_tokens=("<|eos|>",),
        thinks=True,
        thinking=(replace(THINK, answer=("<answer>", "</answer>")),),
        dialects=(d.MINIMAX_M1, d.HERMES),
    ),
    _like(
        _GEMMA,
        "functiongemma",
        r"functiongemma",
        "<start_function_call>",
        ignores_tools=False,
        needs=frozenset(),
        end_tokens=(*_GEMMA.end_tokens, "<start_function_response>"),
        dialects=(d.FUNCTION_GEMMA, d.HERMES),
    ),
    _like(
        _OPEN,
        "gemma-4",
        r"gemma.?4(?![\db])",
        "<|turn>",
        end_tokens=("<turn|>", "<|tool_response>", "<eos>"),
        prompt_tokens=("<|turn>",),
        headers=("<|turn>model",),
        thinking=(_THOUGHT_CHANNEL, THINK),
        dialects=(d.GEMMA_4, d.HERMES),
    ),
    _like(
        _GEMMA,
        "gemma-2",
        r"gemma.?2(?![\db])",
        "<start_of_turn>",
        "System role not supported",
        needs=frozenset({Need.ALTERNATING_ROLES, Need.NO_SYSTEM_ROLE}),
    ),
    _like(_GEMMA, "gemma-3", r"gemma", "<start_of_turn>"),
    _like(
        _OPEN,
        "phi",
        r"(?<![a-z])phi.?(3|4.?mini|4.?multi)",
        "<|assistant|>",
        "<|end|>",
        end_tokens=("<|end|>", "<|endoftext|>"),
        headers=("<|assistant|>",),
        dialects=(d.PHI_FUNCTOOLS, d.PHI, d.HERMES),
    ),
    _like(_COMMAND, "command-a", r"command.?(r7b|a\b)", "<|START_ACTION|>"),
    _like(_COMMAND, "command-r", r"command.?r", "<|CHATBOT_TOKEN|>", dialects=(d.COMMAND_R_PLUS, *_COMMAND.dialects)),
)

# For a model that nothing identifies: only markers that no honest answer holds outside code.
GENERIC = Profile(
    name="generic",
    end_tokens=(
        *_CHATML.end_tokens,
        *_LLAMA.end_tokens,
        "<|eot|>",
        "<end_of_turn>",
        "<｜end▁of▁sentence｜>",
        "<|END_OF_TURN_TOKEN|>",
        "<|return|>",
    ),
    headers=(*_CHATML.headers, *_LLAMA.headers, *_GEMMA.headers, *_HARMONY.headers),
    thinking=(THINK, _BRACKET_THINK, _START_THINKING, _SEED_THINK, _MM_THINK, _THOUGHT_CHANNEL, _ANALYSIS_CHANNEL),
    dialects=(
        d.HERMES,
        d.QWEN_XML,
        d.GLM,
        d.LLAMA_JSON,
        d.FUNCTION_TAG,
        d.LLAMA_PYTHON,
        d.MISTRAL_LIST,
        d.MISTRAL,
        d.MISTRAL_IDS,
        d.DEEPSEEK_V3,
        d.DEEPSEEK_V31,
        *_DSML,
        d.KIMI_K2,
        d.KIMI_K3,
        d.PHI,
        d.GRANITE,
        d.HARMONY,
        d.MINIMAX_M1,
        d.MINIMAX_M2,
        d.MINIMAX_M3,
        d.SEED_XML,
        d.FUNCTION_GEMMA,
        d.GEMMA_4,
        d.LFM2,
        d.COMMAND_R,
    ),
)

PROFILES = {profile.name: profile for profile in (*FAMILIES, GENERIC, CLOSED)}
