"""The markers that count in each part of a reply. Requests that arm the same ones share one set."""

from functools import lru_cache

from normalizers.dialects.catalog import BARE_JSON
from normalizers.dialects.grammar import Dialect
from normalizers.profiles.profile import Profile, Thinking, distinct
from normalizers.reply.markers import Markers
from normalizers.request.reply_plan import EndTokenRule, ReplyPlan


class MarkerSet:
    """A profile's markers, less those that one kind of request has no use for."""

    def __init__(
        self,
        profile: Profile,
        chat: bool,
        reads_calls: bool,
        foreign: tuple[str, ...],
        stops: frozenset[str],
        rule: EndTokenRule,
    ) -> None:
        # A token that the client named as a stop string is left to that stage, which knows what the client wants.
        self.end_tokens = _without(profile.end_tokens, stops)
        self.soft_end_tokens = _without(profile.soft_end_tokens, stops)
        self.foreign_tokens = _without(foreign, stops)
        if rule == "keep":
            self.end_tokens = self.soft_end_tokens = ()
        elif rule == "strip":  # The model goes on into turns of its own invention.
            self.end_tokens += profile.prompt_tokens

        # Whoever wrote a raw prompt reads the reasoning and the sections of the reply too.
        blocks = profile.thinking if chat else ()
        self.bare_headers = profile.bare_headers if chat else ()
        self.sections = profile.sections if chat else ()
        self.headers = (*profile.headers, *self.sections)
        self.thinking = {block.opener: block for block in blocks}
        self.closers = {closer for block in blocks if not block.bare for closer in block.closers}
        self.closers.difference_update(self.thinking)  # Where one marker does both, the first opens.

        dialects = distinct(*profile.dialects, BARE_JSON) if reads_calls else ()
        self.anchored = [dialect for dialect in dialects if dialect.anchor != "anywhere"]
        self.dialects = _by_opener(dialects)
        self._marked_openers = tuple(opener for dialect in dialects if dialect.marked for opener in dialect.openers)

        answer_openers = [block.answer[0] for block in blocks if block.answer]
        answer_closers = [block.answer[1] for block in blocks if block.answer]
        self.opening = Markers(
            (*self.headers, *self.bare_headers, *self.thinking, *self.closers, *self.end_tokens, *answer_openers)
        )
        tokens = (*self.end_tokens, *self.soft_end_tokens, *self.foreign_tokens)
        self.content = Markers((*tokens, *self.sections, *self.dialects, *answer_closers))

    def reasoning(self, block: Thinking) -> Markers:
        return _markers(block.closers + self.end_tokens + self._marked_openers)


def _without(tokens: tuple[str, ...], stops: frozenset[str]) -> tuple[str, ...]:
    return tuple(token for token in tokens if token not in stops)


def _by_opener(dialects: tuple[Dialect, ...]) -> dict[str, list[Dialect]]:
    """The longest opener at a place is the one that is found, so it stands for those with which it begins too."""
    openers = {opener for dialect in dialects for opener in dialect.openers}
    return {opener: [dialect for dialect in dialects if opener.startswith(dialect.openers)] for opener in openers}


_markers = lru_cache(maxsize=256)(Markers)
_marker_set = lru_cache(maxsize=256)(MarkerSet)


def marker_set_for(plan: ReplyPlan, reads_calls: bool) -> MarkerSet:
    profile, foreign = plan.profile, plan.foreign_tokens
    stops = frozenset(plan.request.stops).intersection(profile.end_tokens + profile.soft_end_tokens + foreign)
    return _marker_set(profile, plan.chat, reads_calls, foreign, stops, plan.end_token_rule)
