"""A prompt's tokens, as the vendor counts them."""

from dataclasses import dataclass

from gateway.backends.deployment import Deployment
from gateway.serving.attempts import Attempts
from gateway.serving.native import NativeRequest
from normalizers.codec import as_object
from normalizers.errors import broken, invalid
from normalizers.request.kinds import ChatRequest
from normalizers.request.plan import DeploymentTraits

_LARGEST = 1 << 20


@dataclass(slots=True)
class Counting:
    attempts: Attempts
    request: ChatRequest
    native: NativeRequest

    async def attempt(self, deployment: Deployment, traits: DeploymentTraits) -> bytes:
        if not self.native.is_spoken_by(deployment):
            raise invalid("model", "This model's backend does not count tokens.", "unsupported_value")
        sent = self.native.relayed(self.request, deployment, self.attempts.record.repairs)
        body = await self.attempts.in_time(self.attempts.fetch(deployment, sent, _LARGEST))
        if not (counts := as_object(body)) or "error" in counts:
            raise broken("it is not a count of tokens")
        return body
