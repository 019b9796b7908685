"""Compiled, a value's attributes cannot be set. This makes the interpreted ones behave the same."""

from functools import wraps
from typing import Any


def _refuse(self: object, name: str, *_: object) -> None:
    raise AttributeError(f"attribute {name!r} of {type(self).__name__!r} objects is not writable")


def _sealed(kind: Any) -> Any:
    """Its constructor fills in a plain object, whose attributes are then taken over. That is the quickest way."""
    construct = kind.__init__
    draft_kind = type("Draft", (), {})

    @wraps(construct)
    def __init__(self: object, *arguments: Any, **keywords: Any) -> None:
        draft = draft_kind()
        construct(draft, *arguments, **keywords)
        object.__setattr__(self, "__dict__", draft.__dict__)

    return __init__


def make_read_only(base: Any) -> None:
    """Seal every class below this one."""
    for kind in base.__subclasses__():
        if not kind.__subclasses__():
            kind.__setattr__ = kind.__delattr__ = _refuse
        if "__init__" in vars(kind):
            kind.__init__ = _sealed(kind)
        make_read_only(kind)


def allow_writes_only_in(live_kind: Any) -> None:
    """The attributes that it writes cannot be `Final`, so its base has to refuse writes even when compiled."""
    live_kind.__base__.__setattr__ = live_kind.__base__.__delattr__ = _refuse
    live_kind.__setattr__ = object.__setattr__
    live_kind.__delattr__ = object.__delattr__
