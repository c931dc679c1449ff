"""The sections `tls` and `admin`."""

import ssl
from typing import Self

from pydantic import (
    model_validator,
)

from adapters.settings import File, Section
from gateway.config.values import (
    Address,
)


class Tls(Section):
    """A listener's certificate."""

    cert_file: File
    key_file: File | None = None
    """Without one, the key is in `cert_file`."""

    @model_validator(mode="after")
    def _loads(self) -> Self:
        self.context()
        return self

    def context(self) -> ssl.SSLContext:
        def no_password() -> str:
            raise ValueError("has an encrypted key. Decrypt it with `openssl pkey`.")

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.cert_file, self.key_file, no_password)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise ValueError("has a key that does not belong to its certificate.") from None
            raise ValueError("needs a certificate in `cert_file` and its key in `key_file`, in PEM form.") from None
        except OSError as error:
            raise ValueError(f"names a file that cannot be read: {error.strerror}.") from None
        return context


class Admin(Section):
    """The port of the dashboard and the metrics, and what the dashboard may show."""

    listen: Address | None = None
    tls: Tls | None = None
    capture: bool = False

    @model_validator(mode="after")
    def _tls_has_a_port(self) -> Self:
        if self.tls and not self.listen:
            raise ValueError("has `tls` but no `listen`. The top-level `tls` covers a dashboard on the main port.")
        return self
