"""The failures that the engine explains. Anything else is a crash."""


class SetupError(Exception):
    """The engine cannot start until the user acts. The message is one sentence that says what to do."""


class DeviceError(SetupError):
    """The device is too full or does not work, so another one might serve."""


class RequestError(Exception):
    """One request fails, and the rest carry on."""

    def __init__(self, message: str, param: str | None = None, *, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.status = status
        self.code = code


def brief(error: BaseException) -> str:
    """A library's error, cut to fit inside a sentence."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:200].rstrip(".")
