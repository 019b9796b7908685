"""The one error for input that a user can correct."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the place and the cause."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that a name is unknown, and what might have been meant."""
    choices = list(known)
    name = name[:200] if isinstance(name, str) else name  # matching a huge one would take long
    close = get_close_matches(str(name), choices[:1000], n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices[:30]) or 'nothing'}"
    return f"unknown {kind} {name!r}; {hint}"
