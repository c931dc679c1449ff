"""Every dialect, as data. `tests/normalizers/test_dialects.py` has a written-out example of each.

The generic profile tries them in this order, so of two that begin alike, the one that reads further comes first.
"""

from normalizers.dialects.elements import Elements
from normalizers.dialects.grammar import Closer, Dialect, Filler, Id, Maybe, Name, NameLine, Part
from normalizers.dialects.literals import Braces, PythonCalls
from normalizers.dialects.objects import Arguments, Object, ObjectList, ObjectRun
from normalizers.dialects.tags import TYPE, Tags
from normalizers.dialects.values import Syntax

_NAME, _QUOTED_NAME, _ARGUMENTS = Name(), Name(quoted=True), Arguments()

# JSON objects that hold the name.

BARE_JSON = Dialect("bare_json", (ObjectRun(marked=False, separator="; "),), anchor="whole")
HERMES = Dialect("hermes", ("<tool_call>\n", Object(), Closer("\n</tool_call>")), between="\n")
SMOLLM2 = Dialect("smollm2", ("<tool_call>", ObjectList(), Closer("</tool_call>")))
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
APERTUS = Dialect("apertus", ("<|tools_prefix|>", ObjectList(None), Closer("<|tools_suffix|>")))
APRIEL = Dialect("apriel", ("<tool_calls>", ObjectList(), Closer("</tool_calls>")))
GIGACHAT_3 = Dialect("gigachat_3", ("<|message_sep|>\n\nfunction call<|role_sep|>\n", Object()))
GIGACHAT_31 = Dialect("gigachat_31", ("<|function_call|>", Object()))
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
MISTRAL_IDS = Dialect("mistral_ids", ("[TOOL_CALLS]", _NAME, Id("[CALL_ID]", digits=9), "[ARGS]", _ARGUMENTS))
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

SOLAR = Dialect(
    "solar",
    (
        "<|tool_call:begin|>",
        Id(digits=9),
        "<|tool_call:name|>",
        _NAME,
        "<|tool_call:args|>",
        _ARGUMENTS,
        Closer("<|tool_call:end|>"),
    ),
    wrapper=("<|tool_calls|>", ""),
)
INKLING = Dialect(
    "inkling",
    (_NAME, '<|content_invoke_tool_json|>{"name":"', Name(again=True), '","args":', _ARGUMENTS, "}"),
    between="<|end_message|><|message_model|>",
    anchor="start",
)
PLAMO = Dialect(
    "plamo",
    (
        "<|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>",
        _NAME,
        "<|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|>",
        Filler("<|plamo:constrain|>json<|plamo:msg|>", ("<|plamo:constrain|>json", "<|plamo:msg|>")),
        _ARGUMENTS,
        Closer("<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|>"),
    ),
    wrapper=("<|plamo:begin_tool_requests:plamo|>", "<|plamo:end_tool_requests:plamo|>"),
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
    tags = Tags("<parameter=", f">{line}", f"{line}</parameter>{line}", "</function>")
    form = (Maybe(f"<{wrapper}>\n"), "<function=", _NAME, ">\n", tags, Maybe(f"\n</{wrapper}>"))
    return Dialect(name, form, between="\n")


def _dsml(name: str, token: str, wrapper: str) -> Dialect:
    tags = Tags(
        f"<{token}parameter name=",
        f" string={TYPE}>",
        f"</{token}parameter>\n",
        f"</{token}invoke>",
        other_afters=(">",),
        quoted=True,
        types=('"true"', '"false"'),
    )
    words = ("function_calls", "tool_calls", "calls", "toolcalls", "tool")
    wrappers = {word: (f"<{token}{word}>\n", f"\n</{token}{word}>") for word in words}
    return Dialect(
        name,
        (f"<{token}invoke name=", _QUOTED_NAME, ">\n", tags),
        wrapper=wrappers.pop(wrapper),
        other_wrappers=tuple(wrappers.values()),
        between="\n",
    )


def _key_values(
    name: str,
    tag: str = "{}",
    word: str = "arg",
    call: str = "tool_call",
    after_name: str = "\n",
    wrapper: tuple[str, str] = ("", ""),
    enclosed: bool = False,
) -> Dialect:
    """A name, and then a pair of elements for each argument. `tag` adds a family's prefix or suffix to each."""
    call, key, kind, value = map(tag.format, (call, f"{word}_key", f"{word}_type", f"{word}_value"))
    slips = (f"</{key}><{kind}>{TYPE}</{kind}><{value}>", f"</{key}>")
    tags = Tags(
        f"<{key}>", f"</{key}>\n<{value}>", f"</{value}>\n", f"</{call}>", other_afters=slips, types=("string", "json")
    )
    separator = Filler(after_name, (f"<{tag.format('tool_sep')}>",))
    return Dialect(name, (f"<{call}>", _NAME, separator, tags), between="\n", wrapper=wrapper, enclosed=enclosed)


def _invoke(prefix: str = "") -> tuple[Part | str, ...]:
    tags = Tags(f"<{prefix}parameter name=", ">", f"</{prefix}parameter>\n", f"</{prefix}invoke>", quoted=True)
    return f"<{prefix}invoke name=", _QUOTED_NAME, ">\n", tags


def _lines(tag: str) -> tuple[str, str]:
    return f"<{tag}>\n", f"\n</{tag}>"


QWEN_XML = _parameters("qwen_xml", "tool_call", "\n")
SEED_XML = _parameters("seed_xml", "seed:tool_call", "")
ZAYA = _parameters("zaya", "zyphra_tool_call", "\n")
GLM = _key_values("glm")
XING = _key_values("xing", word="param")
IQUEST = _key_values("iquest", call="iquest_tool_call")
K2_HORIZON = _key_values("k2_horizon", "ifm|{}", wrapper=_lines("ifm|tool_calls"))
HY3 = _key_values("hy3", "{}:opensource", after_name="<tool_sep:opensource>\n", wrapper=_lines("tool_calls:opensource"))
HY4 = _key_values("hy4", wrapper=_lines("tool_calls"), enclosed=True)
DEEPSEEK_V32 = _dsml("deepseek_v32", "｜DSML｜", "function_calls")
DEEPSEEK_V4 = _dsml("deepseek_v4", "｜DSML｜", "tool_calls")
DEEPSEEK_V41 = _dsml("deepseek_v41", "｜DSML｜ ", "calls")
GIGACHAT_35 = _dsml("gigachat_35", "｜GCML｜", "tool_calls")
DSML_MISSPELLINGS = tuple(
    _dsml("deepseek_misspelled", f"{bar}DSML{bar}", "tool_calls") for bar in ("|", "||", "｜｜", "‖")
)
MINIMAX_M2 = Dialect("minimax_m2", _invoke(), wrapper=_lines("minimax:tool_call"), between="\n")
DOTS = Dialect("dots", _invoke(), wrapper=_lines("dots_function_call"), between="\n", enclosed=True)
ERNIE = Dialect("ernie", _invoke(), wrapper=_lines("ernie:tool_call"), between="\n", enclosed=True)
STEP3 = Dialect(
    "step3",
    ("<｜tool_call_begin｜>", Maybe("function<｜tool_sep｜>"), *_invoke("steptml:"), Closer("<｜tool_call_end｜>")),
    wrapper=("<｜tool_calls_begin｜>\n", "\n<｜tool_calls_end｜>"),
    between="\n",
)
MUSE = Dialect(
    "muse",
    (
        " to=",
        _NAME,
        "<|message|><atem:function_calls>\n<atem:invoke name=",
        Name(quoted=True, again=True),
        *_invoke("atem:")[2:],
        Closer("\n</atem:function_calls>"),
    ),
    between="<|eom|><|start|>assistant",
    anchor="start",
)
BEAM = Dialect(
    "beam",
    (
        " to=",
        _NAME,
        "<|channel|>",
        Filler("analysis <|constrain|>xml", (*_HARMONY_WORDS[1:4], "xml")),
        "<|message|>",
        Tags("<rfl:parameter name=", ">\n", "\n</rfl:parameter>", "", quoted=True),
        Maybe("<|call|>"),
    ),
    between="<|start|>assistant",
    anchor="start",
)
MINICPM = Dialect(
    "minicpm",
    (
        "<function name=",
        _QUOTED_NAME,
        ">",
        Tags("<param name=", ">", "</param>", "</function>", quoted=True, escapes="cdata"),
    ),
    between="\n",
    ambiguous=True,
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
        Id(' index="', '"', first=1),
        "<|sep|>",
        Tags(
            "<|open|>argument key=",
            f" type={TYPE}<|sep|>",
            "<|close|>argument<|sep|>",
            "<|close|>call<|sep|>",
            quoted=True,
            other_afters=("<|sep|>",),
            types=('"string"', '"json"'),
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
_CALL = Filler("call:", ("call:", ":"))
FUNCTION_GEMMA = Dialect(
    "function_gemma",
    ("<start_function_call>", _CALL, _NAME, Braces(Syntax(("<escape>", "<escape>"))), Closer("<end_function_call>")),
)
GEMMA_4 = Dialect("gemma_4", ("<|tool_call>", _CALL, _NAME, Braces(Syntax(('<|"|>', '<|"|>'))), Closer("<tool_call|>")))

DIALECTS = {value.name: value for value in tuple(globals().values()) if isinstance(value, Dialect)}
