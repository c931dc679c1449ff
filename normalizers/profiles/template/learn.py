"""The steps from a server that renders to a template's format."""

from normalizers.dialects import markup
from normalizers.dialects.grammar import Dialect
from normalizers.profiles.profile import Profile, distinct
from normalizers.profiles.template import conversations
from normalizers.profiles.template.calls import drops_second_call, find_dialects
from normalizers.profiles.template.format import TemplateFormat
from normalizers.profiles.template.frame import Frame, find_result_form
from normalizers.profiles.template.reasoning import find_thinking
from normalizers.profiles.template.renderings import Render, Renderings


async def learn(render: Render, profile: Profile) -> TemplateFormat | None:
    """None if the server renders no answer. `profile` lends the reasoning tags that it knows."""
    renderings = Renderings(render)
    await renderings.add(conversations.USUAL)
    if "prompt" not in renderings or not renderings.has_early("answer", conversations.ANSWER):
        return None
    thinking = await find_thinking(renderings)
    frame = Frame(renderings, profile.thinking, thinking)
    dialects = find_dialects(renderings, frame)
    sections = distinct(*frame.sections, *_sections_between_calls(dialects))
    return TemplateFormat(
        dialects=dialects,
        thinking=thinking,
        headers=distinct(*frame.headers),
        bare_headers=distinct(*frame.bare_headers),
        sections=sections,
        end_token=frame.end_token,
        soft_end_token="" if frame.soft_end_token in frame.sections else frame.soft_end_token,
        result=find_result_form(renderings),
        drops_second_call=drops_second_call(renderings),
    )


def _sections_between_calls(dialects: tuple[Dialect, ...]) -> list[str]:
    """Where each call is read on its own, a marker between two belongs to neither, unless it opens a second dialect."""
    if len(dialects) != 1 or dialects[0].enclosed:
        return []
    return markup.pieces(dialects[0].between)
