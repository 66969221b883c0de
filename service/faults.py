"""Refusals that are not the fault of the request's content."""


class RefusalError(Exception):
    status: int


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
