"""What holds of any text, under every profile."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from normalizers.profiles.families import PROFILES
from tests.normalizers import vocabulary
from tests.normalizers.replies import TOOLS, Heard, framed, pieces, run

pytestmark = pytest.mark.slow

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)
every_profile = pytest.mark.parametrize("name", PROFILES)
WORDS = {name: st.sampled_from(vocabulary.words(profile)) for name, profile in PROFILES.items()}
CUTS = st.lists(st.integers(0, 400), max_size=10)
TEXT_REPAIRS = ("stop_string", "stop_prefix", "end_of_turn", "foreign_token", "role_header", "reasoning_tags")


def reply(data, name):
    return "".join(data.draw(st.lists(WORDS[name], max_size=8)))


@every_profile
@seeded
@given(st.data(), CUTS, st.sampled_from(vocabulary.SETUPS))
def test_any_chunking_gives_the_same_result(name, data, cuts, setup):
    text, setup = reply(data, name), setup | {"profile": name} | ({"opened": False} if name == "closed" else {})
    whole = run(framed([text]), **setup)
    assert run(framed(pieces(text, cuts)), **setup) == whole
    assert run(framed(text), **setup) == whole
    assert whole.repairs or whole == Heard(text, observed=whole.observed)


@every_profile
@settings(seeded, max_examples=8)
@given(st.data(), CUTS)
def test_observing_changes_nothing(name, data, cuts):
    text, modes = reply(data, name), dict.fromkeys((*TEXT_REPAIRS, "text_tool_call"), "observe")
    heard = run(framed(pieces(text, cuts)), profile=name, tools=TOOLS, stop="END", modes=modes)
    assert heard == Heard(text, observed=heard.observed)


@every_profile
@settings(seeded, max_examples=12)
@given(st.data(), CUTS)
def test_text_with_no_marker_passes_unchanged(name, data, cuts):
    markers = vocabulary.markers(PROFILES[name])
    near_misses = st.sampled_from([*vocabulary.PLAIN, *(f"{marker[:-1]}…" for marker in markers)])
    text = "".join(data.draw(st.lists(near_misses | st.text(max_size=5), max_size=12)))
    if not any(marker in text for marker in markers):
        assert run(framed(pieces(text, cuts)), profile=name, tools=TOOLS) == Heard(text)
