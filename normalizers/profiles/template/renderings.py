"""What a template made of the conversations, and the ways to cut that up."""

from collections.abc import Awaitable, Callable, Mapping

from normalizers.codec import Json
from normalizers.dialects import markup
from normalizers.dialects.probes import FIRST, LAST_VALUE, MAX_SAMPLE
from normalizers.profiles.template.conversations import ANSWER, QUESTION, THOUGHT

Render = Callable[[Mapping[str, Json]], Awaitable[Mapping[str, str]]]
"""The prompts for some conversations, by their names. One that the server does not render is left out."""

LONGEST_GAP = 300
"""Characters between two of a conversation's words. More is prose of the template's own, and no markup."""


class Renderings:
    """Each conversation's prompt, by its name. One that was not rendered counts as empty."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._texts: dict[str, str] = {}
        self._turns: dict[str, str] = {}

    async def add(self, conversations: Mapping[str, Json]) -> None:
        prompts = await self._render(conversations)
        for name, prompt in prompts.items():
            at = prompt.find(QUESTION)
            if at >= 0:
                self._texts[name] = prompt[at + len(QUESTION) : at + 2 * MAX_SAMPLE]
        for name in conversations:
            self._turns[name] = _after_prompt(self.text(name), self.generation_prompt(name))

    def __contains__(self, name: str) -> bool:
        return name in self._texts

    def text(self, name: str) -> str:
        """From the end of the first question on."""
        return self._texts.get(name, "")

    def generation_prompt(self, name: str) -> str:
        """The text of the first question alone, under the same switches."""
        return self.text("switched prompt" if name.startswith("switched") else "prompt")

    def turn(self, name: str) -> str:
        """From where the model would have begun to write."""
        return self._turns.get(name, "")

    def has_early(self, name: str, word: str) -> bool:
        """Whether nothing but markup can stand before `word` in the turn."""
        return 0 <= self.turn(name).find(word) <= LONGEST_GAP

    def before(self, name: str, word: str) -> str:
        """The markup that the model would have written before `word`."""
        return self.turn(name).partition(word)[0] if self.has_early(name, word) else ""

    def after_thought(self, name: str) -> str:
        """The markup from the reasoning to the answer, or to the tool's name in a conversation with no answer."""
        gap = self.between(name, THOUGHT, ANSWER if "answer" in name else FIRST)
        return "" if FIRST in gap else gap.strip()  # Some templates put the answer after the calls.

    def between(self, name: str, word: str, next_word: str) -> str:
        """The markup from `word` to `next_word`. Empty if that does not follow."""
        _, _, rest = self.turn(name).partition(word)
        if next_word == FIRST and not LAST_VALUE.search(rest):
            return ""  # The template dropped the call, and names the tool only in the header of its result.
        gap, found, _ = rest.partition(next_word)
        return gap[:LONGEST_GAP] if found else ""


def _after_prompt(text: str, prompt: str) -> str:
    rest = markup.after_shared_start(text, prompt)
    question_end = markup.first_marker(prompt)
    if not question_end or markup.first_marker(rest[:LONGEST_GAP]) != question_end:
        return rest
    if len(text) - len(rest) >= len(question_end):
        return rest
    # The template adds a note to the last question, so the two differ already before that question's end.
    return markup.after_shared_start(rest[rest.index(question_end) :], prompt[prompt.index(question_end) :])
