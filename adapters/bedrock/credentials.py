"""Signature Version 4, with credentials from AWS's usual chain."""

import asyncio
import time
from typing import Any

from yarl import URL

from adapters.credentials import Credentials, Grant

_TRUSTED = 300  # botocore renews credentials at least ten minutes before they expire.


class AwsCredentials(Credentials):
    """Signs each request."""

    cloud, module, extra = "AWS", "botocore", "aws"

    def __init__(self, region: str, profile: str | None) -> None:
        super().__init__()
        self._region, self._profile = region, profile
        self._source: Any = None

    async def headers(self, method: str, url: URL, data: bytes | None) -> dict[str, str]:
        """Signing hashes the whole body, which may be many megabytes."""
        return await asyncio.to_thread(self._sign, await self._current(), method, url, data)

    def _fetch(self) -> Grant:
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
        from botocore.session import Session

        try:
            self._source = self._source or Session(profile=self._profile).get_credentials()
            if self._source is None:
                raise NoCredentialsError
            frozen = self._source.get_frozen_credentials()
        except (BotoCoreError, ClientError, OSError, RuntimeError, ValueError) as error:
            raise self._failure(error) from None
        return Grant((frozen.access_key, frozen.secret_key, frozen.token or ""), time.time() + _TRUSTED)

    def _sign(self, grant: Grant, method: str, url: URL, data: bytes | None) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import ReadOnlyCredentials

        request = AWSRequest(method, str(url), data=data)
        SigV4Auth(ReadOnlyCredentials(*grant.secrets), "bedrock", self._region).add_auth(request)
        return dict(request.headers)
