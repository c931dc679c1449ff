"""Chat templates with markers of our own invention, and what a server and a model would do with them."""

import asyncio
import json
from dataclasses import dataclass
from functools import cache

import jinja2

from normalizers.profiles.families import GENERIC
from normalizers.profiles.template.conversations import ANSWER, NEXT_QUESTION, QUESTION, RESULT, THOUGHT
from normalizers.profiles.template.learn import learn

_JINJA = jinja2.Environment()
_JINJA.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
_JINJA.filters["bare"] = lambda value: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
_compiled = cache(lambda source: _JINJA.from_string(source + "\n"))  # Jinja drops one last line break.


@dataclass(frozen=True)
class Template:
    """`call` sees `name`, `id`, `n` and `args`. ARGS in it stands for `argument`, once for each `k` and `v`."""

    call: str
    argument: str = ""
    comma: str = ""
    wrapper: tuple = ("", "")
    between: str = ""
    thought: tuple = ("", "")
    answer: tuple = ("", "")
    header: str = "<|as|>%s\n"
    end: str = "<|over|>\n"
    result: tuple = ("", "")
    opens_thought: bool = False

    def turn(self, content="", reasoning="", calls=()):
        """What the model writes."""
        text = reasoning.join(self.thought) if reasoning and self.thought[0] else ""
        text += content.join(self.answer) if content else ""
        if calls:
            text += self.between.join(self._call(n, *call) for n, call in enumerate(calls)).join(self.wrapper)
        return text

    def _call(self, n, name, args, call_id="x9y8z7w6v"):
        arguments = self.comma.join(_compiled(self.argument).render(k=k, v=v) for k, v in args.items())
        return _compiled(self.call).render(name=name, id=call_id, n=n, args=args).replace("ARGS", arguments)

    def render(self, chat):
        text = self.header % "system" + json.dumps(chat.get("tools")) + self.end
        for message in chat["messages"]:
            content = message.get("content") or ""
            if message["role"] == "assistant":
                made = [(call["function"], call["id"]) for call in message.get("tool_calls", ())]
                calls = [(function["name"], json.loads(function["arguments"]), id_) for function, id_ in made]
                content = self.turn(content, message.get("reasoning_content", ""), calls)
            elif message["role"] == "tool":
                content = content.join(self.result)
            text += self.header % message["role"] + content + self.end
        if chat.get("add_generation_prompt", True):
            text += self.header % "assistant" + (self.thought[0] if self.opens_thought else "")
        return text


def learned(render, base=GENERIC):
    async def render_all(chats):
        return {name: prompt for name, chat in chats.items() if (prompt := render(chat))}

    return asyncio.run(learn(render_all, base))


WORDS = [*("zqfirst", "zqsecond", "zqa", "zqz", "zqb", "zqy", "zqvalue", "zqworth", "73519", "86427", "zqidaaaaa")]
WORDS += [QUESTION, ANSWER, THOUGHT, RESULT, NEXT_QUESTION, *'{}[]<>":,\n \\1', "<a>", "</a>"]
"""What the probe conversations and their renderings are made of."""

OBJECT = '{"op": "{{name}}", "with": {{args|json}}}'
INVENTED = {
    "object": Template(f"<|do|>{OBJECT}<|done|>", between="\n", thought=("<mull>", "</mull>"), result=("<r>", "</r>")),
    "list": Template(OBJECT, wrapper=("⟦acts⟧[", "]⟦/acts⟧"), between=", ", thought=("⟦hm⟧", "⟦/hm⟧"), end="⟦over⟧"),
    "name as key": Template(
        '@@RUN@@{"{{name}}": {{args|json}}}@@NUR@@', thought=("@@HM@@", "@@MH@@"), opens_thought=True
    ),
    "string of json": Template('<<use>>{"tool": "{{name}}", "input": {{args|json|json}}, "ref": "{{id}}"}<</use>>'),
    "name and json": Template("[[go]]{{name}}#{{n + 1}} => {{args|json}}[[og]]", wrapper=("[[all]]", "[[lla]]")),
    "id first": Template("<|act|>{{id}}<|who|>{{name}}<|what|>{{args|json}}", thought=("<|hm|>\n", "\n<|so|>\n")),
    "python dict": Template("§call§ {{name}} {{args}} §end§", between="\n"),
    "words": Template("Tool: {{name}}\nInput: {{args|json}}\n", header="### %s:\n", end="\n\n"),
    "fence": Template("```invoke\n{{name}}\n{{args|json}}\n```", between="\n"),
    "tags": Template('<use tool="{{name}}">\nARGS</use>', '  <with key="{{k}}">{{v|bare}}</with>\n', between="\n"),
    "lines of their own": Template("<run:{{name}}>\nARGS</run>", "<arg:{{k}}>\n{{v|bare}}\n</arg>\n"),
    "typed tags": Template(
        "<|f|>{{name}}ARGS<|/f|>", "<|{{'str' if v is string else 'raw'}}|>{{k}}<|is|>{{v|bare}}<|/v|>"
    ),
    "elements": Template("<{{name}}>\nARGS</{{name}}>", "<{{k}}>{{v|bare}}</{{k}}>\n", between="\n"),
    "no closers": Template("<|fn|>{{name}}ARGS<|nf|>", "<|k|>{{k}}<|v|>{{v|bare}}"),
    "attributes": Template('<do tool="{{name}}"ARGS/>', ' {{k}}="{{v|bare|e}}"', between="\n"),
    "optional block": Template(
        "<job><name>{{name}}</name>{% if args %}<args>ARGS</args>{% endif %}</job>", "<a n='{{k}}'>{{v|json}}</a>"
    ),
    "python": Template("{{name}}(ARGS)", "{{k}}={{v|json}}", ", ", ("<|py|>[", "]<|yp|>"), ", "),
    "own quotes": Template(
        "<|c>{{name}}{ARGS}<c|>", "{{k}}:{% if v is string %}«{{v}}»{% else %}{{v|json}}{% endif %}", ";"
    ),
    "key a line": Template("%%CALL%% {{name}}\nARGS%%END%%", "{{k}}: {{v|bare}}\n", between="\n"),
    "dashes": Template("[ACT]\ntool: {{name}}\nargs:ARGS\n[/ACT]", "\n  - {{k}} = {{v|json}}"),
    "sections": Template(
        "<|part|>to:{{name}}<|body|>{{args|json}}<|stop|>",
        thought=("<|part|>self<|body|>", "<|stop|>"),
        answer=("<|part|>reader<|body|>", "<|stop|>"),
    ),
    "nested object": Template('<|x|>{"call": {"id": "{{id}}", "fn": "{{name}}", "kw": {{args|json}}}}<|y|>'),
    "arguments first": Template('<|x|>{"kw": {{args|json}}, "fn": "{{name}}"}', between="\n"),
    "flat object": Template('<|x|>{"tool": "{{name}}"ARGS}<|y|>', ', "{{k}}": {{v|json}}'),
    "pairs": Template('<|x|>{"tool": "{{name}}", "with": [ARGS]}<|y|>', '{"k": "{{k}}", "v": {{v|json}}}', ", "),
    "lisp": Template("<|eval|>({{name}}ARGS)", " :{{k}} {{v|json}}", between="\n"),
    "shell": Template("$ run {{name}}ARGS\n", " --{{k}}={{v|json}}"),
    "bars": Template("<<call {{name}}ARGS>>", "|{{k}}={{v|bare}}"),
    "counted": Template("<call_{{n}}>{{name}}: {{args|json}}</call_{{n}}>", wrapper=("<calls>\n", "\n</calls>")),
    "one closer": Template("[use {{name}}] {{args|json}}", wrapper=("", "<|used|>"), between=" ; "),
    "cdata": Template("<fn id='{{name}}'>ARGS</fn>", "<p id='{{k}}'><![CDATA[{{v|bare}}]]></p>"),
    "spelt out": Template(
        "BEGIN CALL {{name}}\nARGSEND CALL\n",
        "SET {{k}} TO {{v|json}}\n",
        thought=("BEGIN NOTES\n", "\nEND NOTES\n"),
        header="%s> ",
        end="\n",
    ),
    "kanji": Template("【用】{{name}}【参】{{args|json}}【完】", thought=("【想】", "【答】"), end="【止】"),
    "open sections": Template("<|act|>{{name}}<|in|>{{args|json}}", thought=("<|mind|>", ""), answer=("<|say|>", "")),
    "toggles": Template(f"<|act|>{OBJECT}<|act|>", thought=("<|hm|>", "<|hm|>")),
    "one type hint": Template(
        "<f n={{name}}>ARGS</f>", "<p n={{k}}{{'' if v is string else ' as=json'}}>{{v|bare}}</p>"
    ),
    "bananas": Template(
        "(|go|){{name}}(|with|){{args|json}}(|og|)",
        thought=("(|hm|)", "(|mh|)"),
        header="(|as|)%s\n",
        end="(|over|)",
        opens_thought=True,
    ),
    "braces": Template("{go}{{name}}{with}{{args|json}}{/go}", thought=("{hm}", "{/hm}"), opens_thought=True),
    "emoji": Template("🔧{{name}}📦{{args|json}}🏁", thought=("💭", "💬")),
    "latex": Template("\\call {{name}}\n{{args|json}}\n\\endcall", between="\n", thought=("\\mull ", "\\endmull")),
    "answer tags": Template(f"<act>{OBJECT}</act>", thought=("<plan>", "</plan>"), answer=("<say>", "</say>")),
}
