"""The two ways in which a job ends without a result."""


class InputError(ValueError):
    """An input cannot be used. The message is one sentence that names it and the cause."""


class Cancelled(Exception):  # noqa: N818 - a request, not an error
    """The progress callback asked the job to stop."""
