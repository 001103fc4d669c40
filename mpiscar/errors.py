"""Failures that the user is told about in one message, each with its exit status."""

from difflib import get_close_matches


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


def suggestion(word: str, known: list[str]) -> str:
    close = get_close_matches(word.lower(), [key.lower() for key in known], n=1)
    spelled = {key.lower(): key for key in known}
    return f"Did you mean '{spelled[close[0]]}'?" if close else f"Choose from {', '.join(known)}."
