import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from normalizers.codec import loads, show

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@pytest.mark.slow
@given(VALUES)
def test_json_is_shown_as_chat_templates_write_it(value):
    assert show(value) == json.dumps(value, ensure_ascii=False)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_is_shown_without_loss(number):
    assert repr(json.loads(show(number))) == repr(number)


@pytest.mark.parametrize("text", ['{"a": -Infinity}', "[NaN]", '["é\ud83d"]'], ids=ascii)
def test_what_strict_json_lacks_is_shown_as_it_came(text):
    assert show(loads(text)) == text
