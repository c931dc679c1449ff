"""Every route that clients call."""

from gateway.fronts import usage
from gateway.fronts.forward import endpoints as forward
from gateway.fronts.messages import endpoints as messages
from gateway.fronts.ollama import endpoints as ollama
from gateway.fronts.openai import endpoints as openai
from gateway.fronts.responses import endpoints as responses

ENDPOINTS = (
    *map(messages.sharing, openai.ENDPOINTS),
    *responses.ENDPOINTS,
    *messages.ENDPOINTS,
    *ollama.ENDPOINTS,
    *forward.ENDPOINTS,
    *usage.ENDPOINTS,
)
