"""The markers that count in each part of a reply. Requests that arm the same ones share one set."""

from functools import lru_cache

from normalizers.dialects.catalog import BARE_JSON
from normalizers.profiles.profile import Profile, Thinking
from normalizers.reply.markers import Markers
from normalizers.request.reply_plan import EndTokenRule, ReplyPlan


class MarkerSet:
    """A profile's markers, less those that one kind of request has no use for."""

    def __init__(
        self,
        profile: Profile,
        chat: bool,
        lifts: bool,
        foreign: tuple[str, ...],
        stops: frozenset[str],
        rule: EndTokenRule,
    ) -> None:
        # A token that the client named as a stop string is left to that stage, which knows what the client wants.
        self.end_tokens, self.soft_end_tokens, self.foreign_tokens = (
            tuple(token for token in tokens if token not in stops)
            for tokens in (profile.end_tokens, profile.soft_end_tokens, foreign)
        )
        if rule == "keep":
            self.end_tokens = self.soft_end_tokens = ()
        elif rule == "strip":  # The model goes on into turns of its own invention.
            self.end_tokens += profile.prompt_tokens
        # Whoever wrote a raw prompt reads the reasoning and the sections of the reply too.
        self.thinking = {block.opener: block for block in profile.thinking if chat}
        self.closers = {closer for block in self.thinking.values() if not block.bare for closer in block.closers}
        self.bare_headers = profile.bare_headers if chat else ()
        self.sections = profile.sections if chat else ()
        self.headers = (*profile.headers, *self.sections)

        dialects = dict.fromkeys((*profile.dialects, BARE_JSON) if lifts else ())
        self.anchored = [dialect for dialect in dialects if dialect.anchor != "anywhere"]
        openers = {opener for dialect in dialects for opener in dialect.openers}
        self.dialects = {opener: [d for d in dialects if opener.startswith(d.openers)] for opener in openers}
        self._marked_openers = tuple(opener for dialect in dialects if dialect.marked for opener in dialect.openers)

        answers = [block.answer for block in self.thinking.values() if block.answer]
        starts = (*self.headers, *self.bare_headers, *self.thinking, *self.closers, *self.end_tokens)
        self.opening = Markers((*starts, *(opener for opener, _ in answers)))
        tokens = (*self.end_tokens, *self.soft_end_tokens, *self.foreign_tokens, *self.sections)
        self.content = Markers((*tokens, *openers, *(closer for _, closer in answers)))

    def reasoning(self, block: Thinking) -> Markers:
        return _markers(block.closers + self.end_tokens + self._marked_openers)


_markers = lru_cache(maxsize=256)(Markers)
_marker_set = lru_cache(maxsize=256)(MarkerSet)


def marker_set_for(plan: ReplyPlan, lifts: bool) -> MarkerSet:
    profile, foreign = plan.profile, plan.foreign_tokens
    stops = frozenset(plan.request.stops).intersection(profile.end_tokens + profile.soft_end_tokens + foreign)
    return _marker_set(profile, plan.chat, lifts, foreign, stops, plan.end_token_rule)
