"""The dashboard's routes."""

from gateway.http.visit import Endpoint

ENDPOINTS: tuple[Endpoint, ...] = ()
