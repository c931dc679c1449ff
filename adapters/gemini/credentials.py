"""Google's application default credentials."""

import time
from datetime import UTC
from functools import partial
from typing import Any

from adapters.credentials import Credentials, Grant

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class GoogleCredentials(Credentials):
    """Tokens from Google's application default credentials."""

    cloud, module, extra = "Google Cloud", "google.auth", "google"
    _source: Any = None

    def _fetch(self) -> Grant:
        import google.auth
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        try:
            source = self._source = self._source or google.auth.default(scopes=[_SCOPE])[0]
            source.refresh(partial(Request(), timeout=10))
        except (GoogleAuthError, OSError, ValueError) as error:
            raise self._failure(error) from None
        expires = source.expiry.replace(tzinfo=UTC).timestamp() if source.expiry else time.time() + 600
        return Grant((str(source.token),), expires)
