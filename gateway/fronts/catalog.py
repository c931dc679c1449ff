"""Every route that clients call."""

from gateway.fronts import usage
from gateway.fronts.forward import endpoints as forward
from gateway.fronts.messages import endpoints as messages
from gateway.fronts.ollama import endpoints as ollama
from gateway.fronts.ollama.reply import error_body as ollama_error
from gateway.fronts.openai import endpoints as openai
from gateway.fronts.openai.bodies import error_body as openai_error
from gateway.fronts.responses import endpoints as responses
from gateway.http.call import ErrorBody

ENDPOINTS = (
    *map(messages.sharing, openai.ENDPOINTS),
    *responses.ENDPOINTS,
    *messages.ENDPOINTS,
    *ollama.ENDPOINTS,
    *forward.ENDPOINTS,
    *usage.ENDPOINTS,
)


def error_body_at(path: str) -> ErrorBody:
    """For a path that is not among the routes."""
    return ollama_error if path.startswith("/api/") else openai_error
