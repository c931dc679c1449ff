"""What is reserved for a forwarded request."""

import pytest

from normalizers.codec import dumps
from normalizers.request.forwarded import ForwardedRequest
from normalizers.request.forwarded_usage import forwarded_usage
from normalizers.usage import IMAGE_TOKENS

PICTURE = "data:image/png;base64," + "AAAA" * 25_000


def reserved(**body):
    request = ForwardedRequest(body, operation="rerank", method="POST", path="/rerank", write=dumps)
    return forwarded_usage(request, generates=False).prompt


def test_an_inlined_picture_counts_as_a_picture():
    assert reserved(documents=[PICTURE]) == reserved() + IMAGE_TOKENS


@pytest.mark.parametrize("start", ["data: ", "data:image ", "data:image/png;base64,"])
def test_a_text_that_only_begins_like_one_counts_as_text(start):
    assert reserved(documents=[start + "some words " * 10_000]) >= 20_000


def test_a_prompt_is_always_text():
    assert reserved(prompt=PICTURE) >= 20_000
