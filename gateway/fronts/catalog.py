"""Every route that clients call."""

from gateway.fronts.openai import endpoints as openai

ENDPOINTS = (*openai.ENDPOINTS,)
