"""Failures that the user is told about in one message, each with its exit status."""


class MpiscarError(Exception):
    """Something failed. The message names the cause and the remedy."""

    exit_status = 1


class InputError(MpiscarError, ValueError):
    """The job, a path or an argument is wrong, or asks for more than a stated limit."""

    exit_status = 2


class StoreError(MpiscarError):
    """Stored data is missing or damaged, or could not be written."""


class Stopped(MpiscarError):
    """The run was asked to stop, and has saved its work."""

    exit_status = 75
