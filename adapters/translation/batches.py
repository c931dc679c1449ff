"""The words in which hosted APIs refuse a batch of embedding inputs for its size."""

from adapters.refusals import Refusal
from normalizers.request.batches import halved

BATCH_TOO_LARGE = Refusal(
    r"tokens.per.request|input token count is \d+ but|too many (inputs|tokens)|array (length must be|too long)"
    r"|batch.?size|in one batch|maximum item count|(payload|request entity) too large|maximum request size",
    lambda refused: halved(refused.request) if refused.said.status in (400, 413, 422) else None,
)
