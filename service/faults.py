"""Refusals that are not the fault of the request's content."""


class RefusalError(Exception):
    """`code` names the cause for programs, where they can act on it."""

    status: int

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class NotFoundError(RefusalError):
    status = 404


class ConflictError(RefusalError):
    """The service is in a state that does not allow this."""

    status = 409


class TooLargeError(RefusalError):
    status = 413


class UnavailableError(RefusalError):
    """There is no fresh map, or no capacity, just now."""

    status = 503
