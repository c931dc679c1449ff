"""Each family's way of writing calls, reasoning and the end of a turn, written out."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from normalizers.dialects.catalog import BARE_JSON, DIALECTS
from normalizers.dialects.grammar import Call
from normalizers.profiles.families import PROFILES
from tests.normalizers.replies import NOW, OSLO, TOOLS, WAIT, Heard, framed, hear, pieces, run, tool

CITY, SECONDS = '{"city": "Oslo"}', '{"s": 5}'
FIRST, SECOND = f'{{"name": "wx", "arguments": {CITY}}}', f'{{"name": "wait", "arguments": {SECONDS}}}'
LIST, PYTHON = f"[{FIRST}, {SECOND}]", '[wx(city="Oslo"), wait(s=5)]'
M3 = "]<]minimax[>["


def parameters(text):
    return text.replace('"arguments"', '"parameters"')


def dsml(bar="｜DSML｜", wrapper="function_calls"):
    return (
        f'<{bar}{wrapper}>\n<{bar}invoke name="wx">\n<{bar}parameter name="city" string="true">Oslo</{bar}parameter>\n'
        f'</{bar}invoke>\n<{bar}invoke name="wait">\n<{bar}parameter name="s" string="false">5</{bar}parameter>\n'
        f"</{bar}invoke>\n</{bar}{wrapper}>"
    )


def key_values(tag="{}", word="arg", call="tool_call", after_name=""):
    call, key, value = (tag.format(name) for name in (call, f"{word}_key", f"{word}_value"))
    return "\n".join(
        f"<{call}>{name}{after_name}\n<{key}>{k}</{key}>\n<{value}>{v}</{value}>\n</{call}>" for name, k, v in PLAIN
    )


def each(form, between=""):
    return between.join(form.format(name=name, key=key, value=value, json=json) for (name, key, value), json in BOTH)


def invoke(prefix=""):
    return (
        f'<{prefix}invoke name="{{name}}">\n<{prefix}parameter name="{{key}}">{{value}}</{prefix}parameter>\n'
        f"</{prefix}invoke>"
    )


def within(tag, text):
    return f"<{tag}>\n{text}\n</{tag}>"


def plamo(tag, text):
    return f"<|plamo:begin_tool_{tag}:plamo|>{text}<|plamo:end_tool_{tag}:plamo|>"


PLAIN = [("wx", "city", "Oslo"), ("wait", "s", 5)]
BOTH = list(zip(PLAIN, (CITY, SECONDS), strict=True))
AMBIGUOUS = {
    *("bare_python", "command_r_plus", "functionary", "functionary_first"),
    *("minicpm", "mistral_stripped", "phi_functools", "tool_code"),
}

# For each dialect: a profile that reads it, and the calls wx(city="Oslo") and wait(s=5).
EXAMPLES = {
    "bare_json": ("llama-3", f"{FIRST}; {SECOND}"),
    "hermes": ("chatml", f"<tool_call>\n{FIRST}\n</tool_call>\n<tool_call>\n{SECOND}\n</tool_call>"),
    "qwen_xml": (
        "qwen3-coder",
        "<tool_call>\n<function=wx>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>\n"
        "<tool_call>\n<function=wait>\n<parameter=s>\n5\n</parameter>\n</function>\n</tool_call>",
    ),
    "seed_xml": (
        "seed-oss",
        "<seed:tool_call>\n<function=wx>\n<parameter=city>Oslo</parameter></function>\n</seed:tool_call>\n"
        "<seed:tool_call>\n<function=wait>\n<parameter=s>5</parameter></function>\n</seed:tool_call>",
    ),
    "llama_json": ("llama-3", parameters(f"<|python_tag|>{FIRST}; {SECOND}")),
    "function_tag": ("functionary-v3.1", f"<function=wx>{CITY}</function><function=wait>{SECONDS}</function>"),
    "llama_built_in": ("llama-3", '<|python_tag|>wx.call(city="Oslo")\nwait.call(s=5)'),
    "llama_tagged_python": ("llama-3", f"<|python_tag|>{PYTHON}"),
    "llama_python": ("llama-4", f"<|python_start|>{PYTHON}<|python_end|>"),
    "bare_python": ("llama-4", PYTHON),
    "lfm2": ("lfm2", f"<|tool_call_start|>{PYTHON}<|tool_call_end|>"),
    "olmo": ("olmo-3", '<function_calls>wx(city="Oslo")\nwait(s=5)</function_calls>'),
    "mistral_list": ("mistral", f"[TOOL_CALLS]{LIST}"),
    "mistral_ids": (
        "mistral-small-3.2",
        f"[TOOL_CALLS]wx[CALL_ID]000000000[ARGS]{CITY}[TOOL_CALLS]wait[CALL_ID]000000001[ARGS]{SECONDS}",
    ),
    "mistral": ("devstral", f"[TOOL_CALLS]wx[ARGS]{CITY}[TOOL_CALLS]wait[ARGS]{SECONDS}"),
    "mistral_stripped": ("devstral", f"wx{CITY}wait{SECONDS}"),
    "functionary": ("functionary", f">>>wx\n{CITY}>>>wait\n{SECONDS}"),
    "functionary_first": ("functionary", f"wx\n{CITY}wait\n{SECONDS}"),
    "deepseek_v3": (
        "deepseek-v3",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>wx\n```json\n{CITY}\n```<｜tool▁call▁end｜>\n"
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>wait\n```json\n{SECONDS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    "deepseek_v31": (
        "deepseek-v3.1",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>wx<｜tool▁sep｜>{CITY}<｜tool▁call▁end｜>"
        f"<｜tool▁call▁begin｜>wait<｜tool▁sep｜>{SECONDS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    "deepseek_v32": ("deepseek-v3.2", dsml()),
    "deepseek_v4": ("deepseek-v4", dsml(wrapper="tool_calls")),
    "deepseek_v41": ("deepseek-v4.1", dsml("｜DSML｜ ", "calls")),
    "kimi_k2": (
        "kimi-k2",
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.wx:0<|tool_call_argument_begin|>{CITY}"
        f"<|tool_call_end|><|tool_call_begin|>functions.wait:1<|tool_call_argument_begin|>{SECONDS}<|tool_call_end|>"
        "<|tool_calls_section_end|>",
    ),
    "kimi_k3": (
        "kimi-k3",
        '<|open|>tools<|sep|><|open|>call tool="wx" index="1"<|sep|><|open|>argument key="city" type="string"<|sep|>'
        'Oslo<|close|>argument<|sep|><|close|>call<|sep|><|open|>call tool="wait" index="2"<|sep|><|open|>argument '
        'key="s" type="json"<|sep|>5<|close|>argument<|sep|><|close|>call<|sep|><|close|>tools<|sep|>',
    ),
    "glm": (
        "glm",
        "<tool_call>wx\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>\n"
        "<tool_call>wait\n<arg_key>s</arg_key>\n<arg_value>5</arg_value>\n</tool_call>",
    ),
    "granite": ("granite-3", f"<|tool_call|>{LIST}"),
    "granite_function": ("granite-3", f"<function_call> {FIRST} <function_call> {SECOND}"),
    "harmony": (
        "gpt-oss",
        f"<|channel|>commentary to=functions.wx <|constrain|>json<|message|>{CITY}<|call|><|start|>assistant"
        f"<|channel|>commentary to=functions.wait <|constrain|>json<|message|>{SECONDS}<|call|>",
    ),
    "minimax_m1": ("minimax-m1", f"<tool_calls>\n{FIRST}\n{SECOND}\n</tool_calls>"),
    "minimax_m2": (
        "minimax-m2",
        '<minimax:tool_call>\n<invoke name="wx">\n<parameter name="city">Oslo</parameter>\n</invoke>\n'
        '<invoke name="wait">\n<parameter name="s">5</parameter>\n</invoke>\n</minimax:tool_call>',
    ),
    "minimax_m3": (
        "minimax-m3",
        f'{M3}<tool_call>\n{M3}<invoke name="wx">{M3}<city>Oslo{M3}</city>{M3}</invoke>\n'
        f'{M3}<invoke name="wait">{M3}<s>5{M3}</s>{M3}</invoke>\n{M3}</tool_call>',
    ),
    "function_gemma": (
        "functiongemma",
        "<start_function_call>call:wx{city:<escape>Oslo<escape>}<end_function_call>"
        "<start_function_call>call:wait{s:5}<end_function_call>",
    ),
    "gemma_4": (
        "gemma-4",
        '<|tool_call>call:wx{city:<|"|>Oslo<|"|>}<tool_call|><|tool_call>call:wait{s:5}<tool_call|>',
    ),
    "tool_code": ("gemma-3", '```tool_code\nwx(city="Oslo")\nwait(s=5)\n```'),
    "phi_functools": ("phi", f"functools{LIST}"),
    "phi": ("phi", f"<|tool_call|>{LIST}<|/tool_call|>"),
    "smollm2": ("smollm2", f"<tool_call>{LIST}</tool_call>"),
    "command_r": (
        "command-a",
        f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "wx", "parameters": {CITY}}}, '
        f'{{"tool_call_id": "1", "tool_name": "wait", "parameters": {SECONDS}}}]<|END_ACTION|>',
    ),
    "command_r_plus": ("command-r", f"Action:\n```json\n{parameters(LIST).replace('name', 'tool_name')}\n```"),
    "nemotron": ("generic", f"<TOOLCALL>{LIST}</TOOLCALL>"),
    "longcat": (
        "generic",
        f"<longcat_tool_call>\n{FIRST}\n</longcat_tool_call>\n<longcat_tool_call>\n{SECOND}\n</longcat_tool_call>",
    ),
    "apertus": ("apertus", f'<|tools_prefix|>[{{"wx": {CITY}}}, {{"wait": {SECONDS}}}]<|tools_suffix|>'),
    "apriel": ("apriel", f"<tool_calls>{LIST}</tool_calls>"),
    "gigachat_3": (
        "gigachat-3",
        "".join(f"<|message_sep|>\n\nfunction call<|role_sep|>\n{c}" for c in (FIRST, SECOND)),
    ),
    "gigachat_31": ("gigachat-3.1", f"<|function_call|>{FIRST}<|function_call|>{SECOND}"),
    "gigachat_35": ("gigachat-3.5", dsml("｜GCML｜", "tool_calls")),
    "solar": (
        "solar-open",
        f"<|tool_calls|><|tool_call:begin|>000000000<|tool_call:name|>wx<|tool_call:args|>{CITY}<|tool_call:end|>"
        f"<|tool_call:begin|>000000001<|tool_call:name|>wait<|tool_call:args|>{SECONDS}<|tool_call:end|>",
    ),
    "inkling": (
        "inkling",
        each('{name}<|content_invoke_tool_json|>{{"name":"{name}","args":{json}}}', "<|end_message|><|message_model|>"),
    ),
    "plamo": (
        "plamo",
        plamo(
            "requests",
            each(
                plamo(
                    "request",
                    plamo("name", "{name}") + plamo("arguments", "<|plamo:constrain|>json<|plamo:msg|>{json}"),
                )
            ),
        ),
    ),
    "zaya": (
        "zaya",
        each(
            within("zyphra_tool_call", "<function={name}>\n<parameter={key}>\n{value}\n</parameter>\n</function>"), "\n"
        ),
    ),
    "xing": ("xing", key_values(word="param")),
    "iquest": ("iquest", key_values(call="iquest_tool_call")),
    "k2_horizon": ("k2-horizon", within("ifm|tool_calls", key_values("ifm|{}"))),
    "hy3": ("hy3", within("tool_calls:opensource", key_values("{}:opensource", after_name="<tool_sep:opensource>"))),
    "hy4": ("hy4", within("tool_calls", key_values())),
    "dots": ("dots", within("dots_function_call", each(invoke(), "\n"))),
    "ernie": ("ernie-5", within("ernie:tool_call", each(invoke(), "\n"))),
    "step3": (
        "step-3",
        "<｜tool_calls_begin｜>\n"
        + each(f"<｜tool_call_begin｜>function<｜tool_sep｜>{invoke('steptml:')}<｜tool_call_end｜>", "\n")
        + "\n<｜tool_calls_end｜>",
    ),
    "muse": (
        "muse",
        each(" to={name}<|message|>" + within("atem:function_calls", invoke("atem:")), "<|eom|><|start|>assistant"),
    ),
    "beam": (
        "beam",
        each(
            ' to={name}<|channel|>analysis <|constrain|>xml<|message|><rfl:parameter name="{key}">\n{value}\n'
            "</rfl:parameter><|call|>",
            "<|start|>assistant",
        ),
    ),
    "minicpm": ("minicpm5", each('<function name="{name}"><param name="{key}">{value}</param></function>', "\n")),
    "internlm": (
        "generic",
        parameters("".join(f"<|action_start|><|plugin|>\n{call}<|action_end|>" for call in (FIRST, SECOND))),
    ),
}


def lifted(profile, text, tools=TOOLS):
    """The calls in `text`, which must leave no content behind."""
    heard = hear(text, profile=profile, tools=tools)
    assert (heard.content, heard.finish) == ("", "tool_calls")
    return heard.calls


@pytest.mark.parametrize("name", DIALECTS)
class TestExample:
    def test_is_read(self, name):
        assert lifted(*EXAMPLES[name]) == [OSLO, WAIT]

    def test_is_written(self, name):
        assert DIALECTS[name].write([Call(*OSLO, 0), Call(*WAIT, 1)]) == EXAMPLES[name][1]

    def test_is_read_from_an_unknown_model_unless_it_is_ambiguous(self, name):
        text = EXAMPLES[name][1]
        heard = run(framed(text), profile="generic", tools=TOOLS)
        assert (heard.content, heard.calls) == ((text, []) if name in AMBIGUOUS else ("", [OSLO, WAIT]))

    def test_an_unknown_model_is_read_in_it_only_under_a_marker(self, name):
        """Told from the example alone, so that a new dialect with an ordinary opener cannot pass unnoticed."""
        text = EXAMPLES[name][1]
        has_marker = re.search(r"<[^<>]+>|\[[A-Z_]+\]", text.partition("Oslo")[0])
        calls = run(framed([f"{text}\nThat is how it is written."]), profile="generic", tools=TOOLS).calls
        assert has_marker or not calls

    def test_is_text_in_a_code_block(self, name):
        profile, text = EXAMPLES[name]
        assert run(framed(f"~~~\n{text}\n~~~"), profile=profile, tools=TOOLS) == Heard(f"~~~\n{text}\n~~~")

    def test_is_text_if_it_names_another_tool(self, name):
        profile, text = EXAMPLES[name][0], DIALECTS[name].write([Call("rm", {"path": "a"})]).removesuffix("<|call|>")
        text = text.removeprefix("<|message_sep|>")  # With no call after it, it ends the turn.
        assert run(framed(text), profile=profile, tools=TOOLS) == Heard(text)

    def test_is_text_if_it_is_cut_off_in_its_arguments(self, name):
        profile, text = EXAMPLES[name]
        profile = "generic" if name == "gigachat_3" else profile  # Its own takes a lone marker for the turn's end.
        for end in range(1, text.index("Oslo") + 4):
            assert run(framed([text[:end]], "length"), profile=profile, tools=TOOLS) == Heard(
                text[:end], finish="length"
            )

    def test_streams_with_the_same_result(self, name):
        profile, text = EXAMPLES[name]
        heard = run(framed(text), profile=profile, tools=TOOLS, streams_calls=True)
        assert (heard.content, heard.calls) == ("", [OSLO, WAIT])


def xml(name, **values):
    body = "".join(f"<parameter={key}>{value}</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


def write(text):
    return "write", {"text": text}


@pytest.mark.parametrize(
    ("profile", "text", "calls"),
    [
        ("chatml", f"<tool_call>{FIRST}\n<tool_call>{SECOND}", [OSLO, WAIT]),
        ("chatml", f"<tool_call>{FIRST}<|im_end|>", [OSLO]),
        ("chatml", f"<tool_call>{FIRST}</tool_", [OSLO]),
        ("chatml", '<tool_call>{"name": "now"}</tool_call><tool_call>{"name": "now", "arguments": ""}', [NOW, NOW]),
        (
            "chatml",
            '<tool_call>{"name": "write", "arguments": {"text": "</tool_call>\\"}"}}',
            [write('</tool_call>"}')],
        ),
        ("chatml", f'{{"type": "function", "function": {FIRST}}}', [OSLO]),
        ("granite-4", '<tool_call>{"name": "wait", "arguments": "{\\"s\\": 5}"}</tool_call>', [WAIT]),
        ("granite-3", f"<tool_call>{LIST}", [OSLO, WAIT]),
        ("qwen3-coder", "<function=wx>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>", [OSLO]),
        ("qwen3-coder", "<tool_call>\n<function=wx>\n<parameter=city>\nOslo\n</function>\n</tool_call>", [OSLO]),
        ("qwen3-coder", "<function=wx>\n<parameter=city>\nOslo\n</function>\n", [OSLO]),
        (
            "qwen3-coder",
            "<function=write>\n<parameter=text>\na\n<parameter=append>\nTrue\n</parameter>\n</function>",
            [("write", {"text": "a", "append": True})],
        ),
        ("qwen3-coder", xml("wx", city="Oslo") + xml("wait", s=5), [OSLO, WAIT]),
        ("qwen3-coder", xml("write", text="\n\n  x = 1\n\n"), [write("\n  x = 1\n")]),
        ("qwen3-coder", xml("write", text="a</parameter>b &amp; <c>"), [write("a</parameter>b &amp; <c>")]),
        (
            "qwen3-coder",
            xml("write", text="a\n<parameter=x>\n</function>\nb"),
            [write("a\n<parameter=x>\n</function>\nb")],
        ),
        ("qwen3-coder", xml("write", text="`<|im_end|></tool_call>"), [write("`<|im_end|></tool_call>")]),
        ("seed-oss", "<function=write><parameter=text>\na\n</parameter></function>", [write("\na\n")]),
        ("llama-3", parameters(f'{{"type": "function", {FIRST[1:]}<|eom_id|>'), [OSLO]),
        ("llama-4", parameters(FIRST), [OSLO]),
        ("llama-4", "[write(append=true), write(append=True,)]", [("write", {"append": True})] * 2),
        ("llama-4", r"[write(text='it\'s \u00e9\ud83d\ude00\n\d]')]", [write("it's é😀\n\\d]")]),
        ("llama-4", '[write(text="""a"b\nc""")]', [write('a"b\nc')]),
        ("llama-4", "[now(a=(1, -2.5e1), b={'c': None})]", [("now", {"a": [1, -25.0], "b": {"c": None}})]),
        ("mistral", f'[TOOL_CALLS] [{FIRST[:-1]}, "id": "a1b2c3d4e"}}]</s>', [OSLO]),
        ("mistral", f"[TOOL_CALLS]wx{CITY}", [OSLO]),
        ("mistral", LIST, [OSLO, WAIT]),
        ("functionary", f"wx\n{CITY}>>>wait\n{SECONDS}<|eot_id|>", [OSLO, WAIT]),
        ("functionary", f"assistant\n>>>wx\n{CITY}", [OSLO]),
        ("deepseek-r1", EXAMPLES["deepseek_v31"][1], [OSLO, WAIT]),
        ("deepseek-v3.2", dsml().split("\n", 1)[1], [OSLO, WAIT]),
        ("deepseek-v3.2", dsml().rsplit("\n", 1)[0], [OSLO, WAIT]),
        *(("deepseek-v4", dsml(f"{bar}DSML{bar}", "tool_calls"), [OSLO, WAIT]) for bar in ("|", "||", "｜｜", "‖")),
        ("deepseek-v3.2", dsml().replace('"false"', '"true"'), [OSLO, ("wait", {"s": "5"})]),
        ("kimi-k2", f"<|tool_call_begin|> wx:7 <|tool_call_argument_begin|> {CITY} <|tool_call_end|>", [OSLO]),
        ("glm", EXAMPLES["glm"][1].replace("\n", "") + "<tool_call>now</tool_call><|observation|>", [OSLO, WAIT, NOW]),
        (
            "gpt-oss",
            f"<|start|>assistant to=functions.wait<|channel|>commentary json<|message|>{SECONDS}<|call|>",
            [WAIT],
        ),
        ("gpt-oss", f"<|channel|>analysis to=functions.wx code<|message|>{CITY}", [OSLO]),
        ("gpt-oss", f"commentary to=functions.wx json{CITY}", [OSLO]),
        ("minimax-m2", "<invoke name='wx'><parameter name=city>Oslo</parameter></invoke>", [OSLO]),
        (
            "minimax-m3",
            '|<invoke name="now">|<a>|<item>x|</item>|<item>|<b>y|</b>|</item>|</a>|</invoke>'.replace("|", M3),
            [("now", {"a": ["x", {"b": "y"}]})],
        ),
        ("gemma-4", '<|tool_call>call:write{text:<|"|>a,"b"}\\n<|"|>}<|tool_response>', [write('a,"b"}\\n')]),
        ("phi", 'functools[{"name": "write", "arguments": {"text": "]"}}]<|end|>', [write("]")]),
        ("hunyuan", f"<think></think><answer><tool_calls>{LIST}</tool_calls></answer>", [OSLO, WAIT]),
    ],
)
def test_variants_are_read(profile, text, calls):
    assert lifted(profile, text) == calls


@pytest.mark.parametrize(
    ("profile", "text"),
    [
        ("llama-4", "[wx(city=input())]"),
        ("llama-4", '[wx("Oslo")]'),
        ("llama-4", "[wait(s=2 + 3)]"),
        ("llama-4", "[wait(s=nan)]"),
        ("llama-4", f"{PYTHON} is the syntax."),
        ("llama-4", "[the docs](https://example.com)"),
        ("llama-3", "<|python_tag|>print(1)"),
        ("mistral", f"wx{CITY} is the form."),
        ("mistral", f"wx{CITY} rm{CITY}"),
        ("functionary", f">>> wx\n{CITY}"),
        ("functionary", "wait\nfor it"),
        ("gemma-3", '```python\nwx(city="Oslo")\n```'),
        ("gemma-3", '```tool_code\nwx(city="Oslo")\nimport os\n```'),
        ("phi", "import functools\nfunctools[0]"),
        ("smollm2", "<tool_call>[]</tool_call>"),
        ("command-r", 'Action:\n```json\n[{"tool_name": "directly-answer", "parameters": {}}]\n```'),
        ("command-r", "Action: none."),
        ("gpt-oss", '<|channel|>analysis to=browser.search<|message|>{"q": "a"}'),
    ],
)
def test_lookalikes_stay_text(profile, text):
    assert hear(text, profile=profile, tools=TOOLS) == Heard(text)


def test_a_malformed_sibling_does_not_spoil_a_call():
    bad, good = "<｜DSML｜invoke nam>", '<｜DSML｜invoke name="now">\n</｜DSML｜invoke>'
    heard = hear(f"{bad}\n{good}", profile="deepseek-v3.2", tools=TOOLS)
    assert (heard.content, heard.calls) == (bad, [NOW])


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ("string", "02134", "02134"),
        ("string", '{"a": 1}', '{"a": 1}'),
        ("string", "null", "null"),
        ("integer", " 7 ", 7),
        ("integer", "7.0", 7),
        ("integer", "7.5", "7.5"),
        ("integer", "soon", "soon"),
        ("integer", "true", "true"),
        ("number", "7", 7),
        ("number", "1e999", "1e999"),
        ("boolean", "False", False),
        ("array", "['a', 1]", ["a", 1]),
        ("array", "[1] or so", "[1] or so"),
        ({}, "7", "7"),
        ({"type": ["integer", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "7", "7"),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [{"$ref": "#/properties/point"}, {"type": "null"}]}, '{"x": 1}', {"x": 1}),
        ({"$ref": "#/properties/v"}, "7", "7"),
        ({"$ref": "#/nowhere/0", "type": 3, "anyOf": "x", "enum": None}, "7", "7"),
    ],
)
def test_a_bare_value_takes_its_type_from_the_schema(schema, text, value):
    tools = [tool("f", v=schema, point={"properties": {"x": {"type": "integer"}}})]
    [(_, arguments)] = lifted("qwen3-coder", xml("f", v=text), tools)
    assert (arguments["v"], type(arguments["v"])) == (value, type(value))


ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"


@pytest.mark.parametrize(
    ("profile", "text"),
    [
        ("qwen3", "<|im_start|>assistant\n<think>\nHm.\n</think>\n\nFour.<|im_end|>"),
        ("magistral", "[THINK]Hm.[/THINK]Four.</s>"),
        ("gpt-oss", f"{ANALYSIS}<|channel|>final<|message|>Four.<|return|>"),
        ("gpt-oss", f"{ANALYSIS}<|channel|>final <|constrain|>json<|message|>Four.<|end|>"),
        ("gpt-oss", "<reasoning>Hm.</reasoning>Four."),
        ("nova", "<thinking> Hm. </thinking>\nFour."),
        ("gpt-oss", "analysisHm.assistantfinalFour."),
        ("generic", f"{ANALYSIS}<|channel|>final<|message|>Four.<|return|>"),
        ("gemma-4", "<|turn>model\n<|channel>thought\nHm.<channel|>Four.<turn|>"),
        ("command-a", "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>Four.<|END_RESPONSE|>"),
        ("generic", "<|START_THINKING|>Hm.<|END_THINKING|><|START_TEXT|>Four.<|END_TEXT|>"),
        ("minimax-m3", "]~b]ai\n<mm:think>Hm.</mm:think>Four.[e~["),
        ("seed-oss", "<seed:think>Hm.</seed:think>Four.<seed:eos>"),
        ("kimi-k2", "<|im_assistant|>assistant<|im_middle|><think>Hm.</think>Four.<|im_end|>"),
        ("kimi-k3", "<|open|>think<|sep|>Hm.<|close|>think<|sep|>Four.<|end_of_msg|>"),
        ("kimi-k3", "<|open|>think<|sep|>Hm.<|close|>think<|sep|><|open|>response<|sep|>Four.<|close|>response<|sep|>"),
        ("apertus", "<|inner_prefix|>Hm.<|inner_suffix|>Four.<|assistant_end|>"),
        ("inkling", "<|content_thinking|>Hm.<|end_message|><|message_model|><|content_text|>Four.<|end_message|>"),
        ("kimi-vl", "◁think▷Hm.◁/think▷Four."),
        ("muse", " to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>Four.<|eot|>"),
        ("solar-open", "<|think|>Hm.<|end|><|begin|>assistant<|content|>Four.<|end|>"),
        ("gpt-oss", f"<|channel|>commentary to=assistant{ANALYSIS}<|channel|>final<|message|>Four."),
        ("glm", "\n<think>Hm.</think>\nFour.<|user|>"),
        ("hunyuan", "<think>\nHm.\n</think>\n<answer>\nFour.</answer>"),
        ("granite-3", "<think>Hm.</think><response>Four.</response><|end_of_text|>"),
        ("granite-3.2", "Here is my thought process:\nHm.\nHere's my response:\nFour."),
    ],
)
def test_reasoning_is_split_off(profile, text):
    heard = hear(text, profile=profile, tools=TOOLS)
    assert (heard.reasoning, heard.content, heard.finish) == ("Hm.", "Four.", "stop")


@pytest.mark.parametrize(
    ("profile", "header", "ends"),
    [
        ("chatml", "<|im_start|>assistant\n", ["<|im_end|>", "<|endoftext|>"]),
        (
            "llama-3",
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
            ["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"],
        ),
        ("llama-4", "<|header_start|>assistant<|header_end|>\n\n", ["<|eot|>", "<|eom|>"]),
        ("deepseek-v3", "<｜Assistant｜>", ["<｜end▁of▁sentence｜>", "<｜User｜>"]),
        ("glm", "<|assistant|>", ["<|user|>", "<|observation|>", "<|endoftext|>"]),
        ("granite-3", "<|start_of_role|>assistant<|end_of_role|>", ["<|end_of_text|>"]),
        ("gemma-3", "<start_of_turn>model\n", ["<end_of_turn>", "<eos>"]),
        ("gemma-4", "<|turn>model\n", ["<turn|>", "<|tool_response>"]),
        ("phi", "<|assistant|>", ["<|end|>", "<|endoftext|>"]),
        ("command-r", "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>", ["<|END_OF_TURN_TOKEN|>"]),
        ("minimax-m1", "", ["<end_of_sentence>"]),
        ("codellama-70b", "", ["<step>", " Source: assistant\nEOT: true"]),
    ],
)
def test_a_turn_ends_at_its_familys_token(profile, header, ends):
    for end in ends:
        heard = hear(f"{header}Four.{end}More", profile=profile, finish="length")
        assert (heard.content, heard.finish) == ("Four.", "stop")


def test_a_stray_answer_closer_goes():
    assert hear("Yes.</answer>", profile="hunyuan") == Heard("Yes.", repairs="end_of_turn")
    assert hear("<answer>Yes.</answer>", profile="hunyuan").content == "Yes."
    assert hear("<response>a</response>", profile="granite-3") == Heard("<response>a</response>")


@pytest.mark.parametrize(
    "text",
    [
        f"{ANALYSIS}<|channel|>commentary<|message|>Looking.<|end|><|start|>assistant"
        f"<|channel|>commentary to=functions.wx <|constrain|>json<|message|>{CITY}<|call|>",
        f"<|channel|>commentary<|message|>Looking.<|end|><|start|>assistant{ANALYSIS}"
        f" to=functions.wx<|channel|>commentary<|message|>{CITY}<|call|><|start|>functions.wx to=assistant",
    ],
)
def test_channels_follow_one_another(text):
    heard = hear(text, profile="gpt-oss", tools=TOOLS)
    assert (heard.reasoning, heard.content, heard.calls) == ("Hm.", "Looking.", [OSLO])


def test_a_raw_completion_keeps_its_channels():
    text = f"{ANALYSIS}<|channel|>final<|message|>Four."
    assert hear(text, profile="gpt-oss", prompt="Hi<|start|>assistant") == Heard(text)


# Nothing is escaped in some dialects, so a string holds pieces of markup but never a whole closer.
_STRINGS = st.lists(st.text(max_size=4) | st.sampled_from(["\n", '"', "\\", "}", "]", "</", "`", "<|im_end|>", "7"]))
_KEYS = st.sampled_from(["a", "b_2", "name", "arguments", "item", "dry-run", "größe"])
_SCALARS = (
    _STRINGS.map("".join) | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
_VALUES = st.recursive(
    _SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner), max_leaves=4
)
_CUTS = st.lists(st.integers(0, 999), min_size=3, max_size=8)
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def schema_of(value):
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: schema_of(item) for key, item in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "items": {"anyOf": list(map(schema_of, value))}}
    return {"type": _TYPES[type(value)]}


def uniform(value):
    """Whether each list holds one type, so that a schema can say what a bare value in it is."""
    if isinstance(value, list):
        return all(map(uniform, value)) and all(schema_of(item) == schema_of(value[0]) for item in value)
    return not isinstance(value, dict) or all(map(uniform, value.values()))


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(st.lists(st.dictionaries(_KEYS, _VALUES.filter(uniform), max_size=3), min_size=1, max_size=3), _CUTS)
def test_any_calls_are_read_back_at_any_split(name, arguments, cuts):
    calls = [Call(f"my-tool_{number}", each, number) for number, each in enumerate(arguments)]
    tools = [{"type": "function", "function": {"name": c.name, "parameters": schema_of(c.arguments)}} for c in calls]
    text = DIALECTS[name].write(calls)
    chunks = pieces(text, [cut % len(text) for cut in cuts])
    heard = run(framed(chunks), profile=EXAMPLES[name][0], tools=tools)
    assert (heard.content, heard.calls) == ("", [(call.name, call.arguments) for call in calls])


@pytest.mark.parametrize("name", [name for name, profile in PROFILES.items() if not profile.closed])
def test_a_profile_reads_what_it_teaches(name):
    for dialect in (PROFILES[name].dialects[0], BARE_JSON):
        heard = run(framed(dialect.write([Call(*OSLO), Call(*NOW)])), profile=name, tools=TOOLS)
        assert heard == Heard(calls=[OSLO, NOW], repairs="text_tool_call")
