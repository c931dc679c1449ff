"""Every dialect, as data. `tests/normalizers/test_dialects.py` has a written-out example of each.

The generic profile tries them in this order, so of two that begin alike, the one that reads further comes first.
"""

from normalizers.dialects.grammar import Closer, Dialect, Filler, Id, Maybe, Name, NameLine
from normalizers.dialects.literals import Braces, PythonCalls, Syntax
from normalizers.dialects.objects import Arguments, Object, ObjectList, ObjectRun
from normalizers.dialects.tags import Elements, Tags

_NAME, _QUOTED_NAME, _ARGUMENTS = Name(), Name(quoted=True), Arguments()

# JSON objects that hold the name.

BARE_JSON = Dialect("bare_json", (ObjectRun(marked=False, separator="; "),), anchor="whole")
HERMES = Dialect("hermes", ("<tool_call>\n", Object(), Closer("\n</tool_call>", unless="<tool_call>")), between="\n")
SMOLLM2 = Dialect("smollm2", ("<tool_call>", ObjectList(), Closer("</tool_call>", unless="<tool_call>")))
LLAMA_JSON = Dialect("llama_json", ("<|python_tag|>", ObjectRun(("name", "parameters"), separator="; ")))
MISTRAL_LIST = Dialect("mistral_list", ("[TOOL_CALLS]", ObjectList()))
PHI = Dialect("phi", ("<|tool_call|>", ObjectList(), Closer("<|/tool_call|>")))
GRANITE = Dialect("granite", ("<|tool_call|>", ObjectList()))
GRANITE_FUNCTION = Dialect("granite_function", ("<function_call> ", Object()), between=" ")
PHI_FUNCTOOLS = Dialect("phi_functools", ("functools", ObjectList(marked=False)), ambiguous=True)
MINIMAX_M1 = Dialect("minimax_m1", ("<tool_calls>\n", ObjectRun(), Closer("\n</tool_calls>")))
NEMOTRON = Dialect("nemotron", ("<TOOLCALL>", ObjectList(), Closer("</TOOLCALL>")))
LONGCAT = Dialect("longcat", ("<longcat_tool_call>\n", Object(), Closer("\n</longcat_tool_call>")), between="\n")
INTERNLM = Dialect(
    "internlm", ("<|action_start|><|plugin|>\n", Object(("name", "parameters")), Closer("<|action_end|>"))
)
COMMAND_R = Dialect(
    "command_r",
    ("<|START_ACTION|>", ObjectList(("tool_name", "parameters"), id_key="tool_call_id"), Closer("<|END_ACTION|>")),
)
COMMAND_R_PLUS = Dialect(
    "command_r_plus",
    ("Action:\n```json\n", ObjectList(("tool_name", "parameters"), marked=False), Closer("\n```")),
    ambiguous=True,
)

# A name, and then its arguments as JSON.

FUNCTION_TAG = Dialect("function_tag", ("<function=", _NAME, ">", _ARGUMENTS, Closer("</function>")))
FUNCTIONARY = Dialect("functionary", (">>>", NameLine(), _ARGUMENTS), ambiguous=True)
FUNCTIONARY_FIRST = Dialect("functionary_first", (NameLine(), _ARGUMENTS), anchor="start", ambiguous=True)
MISTRAL = Dialect("mistral", ("[TOOL_CALLS]", _NAME, Maybe("[ARGS]"), _ARGUMENTS))
MISTRAL_IDS = Dialect("mistral_ids", ("[TOOL_CALLS]", _NAME, Id("[CALL_ID]", "{:09}".format), "[ARGS]", _ARGUMENTS))
MISTRAL_STRIPPED = Dialect("mistral_stripped", (_NAME, _ARGUMENTS), anchor="whole", ambiguous=True)
KIMI_K2 = Dialect(
    "kimi_k2",
    (
        "<|tool_call_begin|>",
        Maybe("functions."),
        _NAME,
        Id(":"),
        "<|tool_call_argument_begin|>",
        _ARGUMENTS,
        Closer("<|tool_call_end|>"),
    ),
    wrapper=("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
)

_DEEPSEEK_WRAPPER = ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>")
_DEEPSEEK_CLOSER = Closer("<｜tool▁call▁end｜>")
DEEPSEEK_V3 = Dialect(
    "deepseek_v3",
    ("<｜tool▁call▁begin｜>", "function<｜tool▁sep｜>", _NAME, "\n```json\n", _ARGUMENTS, "\n```", _DEEPSEEK_CLOSER),
    wrapper=_DEEPSEEK_WRAPPER,
    between="\n",
)
DEEPSEEK_V31 = Dialect(
    "deepseek_v31",
    ("<｜tool▁call▁begin｜>", _NAME, "<｜tool▁sep｜>", _ARGUMENTS, _DEEPSEEK_CLOSER),
    wrapper=_DEEPSEEK_WRAPPER,
)

# The recipient may precede or follow the channel, and a server may have removed the tokens.
_HARMONY_WORDS = ("<|channel|>", "commentary", "analysis", "<|constrain|>", "json", "code", "<|message|>")
HARMONY = Dialect(
    "harmony",
    (
        Filler("<|channel|>commentary", _HARMONY_WORDS[:3]),
        " to=functions.",
        _NAME,
        Filler(" <|constrain|>json<|message|>", _HARMONY_WORDS),
        _ARGUMENTS,
        Maybe("<|call|>"),
    ),
    between="<|start|>assistant",
    anchor="start",
)

# XML-like arguments.


def _parameters(name: str, wrapper: str, line: str) -> Dialect:
    tags = Tags("<parameter=", ">", f"</parameter>{line}", "</function>", framed=bool(line))
    form = (Maybe(f"<{wrapper}>\n"), "<function=", _NAME, ">\n", tags, Maybe(f"\n</{wrapper}>"))
    return Dialect(name, form, between="\n")


def _dsml(name: str, token: str, wrapper: str) -> Dialect:
    hint = ("string", "true", "false")
    tags = Tags(f"<{token}parameter name=", ">", f"</{token}parameter>\n", f"</{token}invoke>", quoted=True, hint=hint)
    wrappers = {
        word: (f"<{token}{word}>\n", f"\n</{token}{word}>") for word in ("function_calls", "tool_calls", "calls")
    }
    return Dialect(
        name,
        (f"<{token}invoke name=", _QUOTED_NAME, ">\n", tags),
        wrapper=wrappers.pop(wrapper),
        other_wrappers=tuple(wrappers.values()),
        between="\n",
    )


QWEN_XML = _parameters("qwen_xml", "tool_call", "\n")
SEED_XML = _parameters("seed_xml", "seed:tool_call", "")
GLM = Dialect(
    "glm",
    ("<tool_call>", _NAME, "\n", Tags("<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>\n", "</tool_call>")),
    between="\n",
)
DEEPSEEK_V32 = _dsml("deepseek_v32", "｜DSML｜", "function_calls")
DEEPSEEK_V4 = _dsml("deepseek_v4", "｜DSML｜", "tool_calls")
DEEPSEEK_V41 = _dsml("deepseek_v41", "｜DSML｜ ", "calls")
DSML_MISSPELLINGS = tuple(
    _dsml("deepseek_misspelled", f"{bar}DSML{bar}", "tool_calls") for bar in ("|", "||", "｜｜", "‖")
)
MINIMAX_M2 = Dialect(
    "minimax_m2",
    ("<invoke name=", _QUOTED_NAME, ">\n", Tags("<parameter name=", ">", "</parameter>\n", "</invoke>", quoted=True)),
    wrapper=("<minimax:tool_call>\n", "\n</minimax:tool_call>"),
    between="\n",
)
_M3 = "]<]minimax[>["
MINIMAX_M3 = Dialect(
    "minimax_m3",
    (f"{_M3}<invoke name=", _QUOTED_NAME, ">", Elements(_M3, "invoke")),
    wrapper=(f"{_M3}<tool_call>\n", f"\n{_M3}</tool_call>"),
    between="\n",
)
KIMI_K3 = Dialect(
    "kimi_k3",
    (
        "<|open|>call tool=",
        _QUOTED_NAME,
        Id(' index="', lambda number: str(number + 1), '"'),
        "<|sep|>",
        Tags(
            "<|open|>argument key=",
            "<|sep|>",
            "<|close|>argument<|sep|>",
            "<|close|>call<|sep|>",
            quoted=True,
            hint=("type", "string", "json"),
        ),
    ),
    wrapper=("<|open|>tools<|sep|>", "<|close|>tools<|sep|>"),
)

# Literals.

BARE_PYTHON = Dialect("bare_python", (PythonCalls(),), anchor="whole", ambiguous=True)
LLAMA_PYTHON = Dialect("llama_python", ("<|python_start|>", PythonCalls(), Closer("<|python_end|>")))
LLAMA_TAGGED_PYTHON = Dialect("llama_tagged_python", ("<|python_tag|>", PythonCalls()))
LLAMA_BUILT_IN = Dialect("llama_built_in", ("<|python_tag|>", PythonCalls(listed=False, suffix=".call")))
LFM2 = Dialect("lfm2", ("<|tool_call_start|>", PythonCalls(), Closer("<|tool_call_end|>")))
OLMO = Dialect("olmo", ("<function_calls>", PythonCalls(listed=False), Closer("</function_calls>")))
TOOL_CODE = Dialect("tool_code", ("```tool_code\n", PythonCalls(listed=False), Closer("\n```")), ambiguous=True)
FUNCTION_GEMMA = Dialect(
    "function_gemma",
    ("<start_function_call>", "call:", _NAME, Braces(Syntax("<escape>")), Closer("<end_function_call>")),
)
GEMMA_4 = Dialect("gemma_4", ("<|tool_call>", "call:", _NAME, Braces(Syntax('<|"|>')), Closer("<tool_call|>")))

DIALECTS = {value.name: value for value in tuple(globals().values()) if isinstance(value, Dialect)}
