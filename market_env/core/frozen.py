"""The base of views and orders: small read-only values that compare, copy, print and convert to JSON."""

from typing import Any

from mypy_extensions import mypyc_attr

from scenarios.errors import InputError, unknown


@mypyc_attr(acyclic=True)
class Frozen:
    """A subclass sets one attribute for each argument of its constructor, in the same order.

    Those made many times in a tick are marked acyclic, which spares the garbage collector.
    """

    def fields(self) -> dict[str, Any]:
        """By name, in the constructor's order."""
        names = getattr(self, "__mypyc_attrs__", None)  # compiled, a value has no __dict__
        if names is None:
            names = vars(self)
        return {name: getattr(self, name) for name in names}

    def to_json(self) -> dict[str, Any]:
        """Plain dicts, lists and numbers, ready for `json.dumps`."""
        plain: dict[str, Any] = {"type": type(self).__name__}
        for name, value in self.fields().items():
            plain[name] = _plain(value)
        return plain

    def __reduce__(self) -> Any:
        return type(self), tuple(self.fields().values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and type(other) is type(self) and other.fields() == self.fields()

    def __hash__(self) -> int:
        return hash(tuple(self.fields().values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join([f'{name}={_short(v)}' for name, v in self.fields().items()])})"


def _short(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def _plain(value: object) -> Any:
    if isinstance(value, Frozen):
        return value.to_json()
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


_TYPES: dict[str, Any] = {}


def _register(base: Any) -> None:
    for kind in base.__subclasses__():
        _TYPES[kind.__name__] = kind
        _register(kind)


def from_json(plain: Any) -> Any:
    """Rebuild a view or an order.

    Args:
        plain: What its `to_json` gave, or a list of those.

    Returns:
        The view or order, or a tuple of them.

    Raises:
        InputError: For an unknown type, or wrong fields.
    """
    if isinstance(plain, list):
        return tuple([from_json(item) for item in plain])
    if not isinstance(plain, dict):
        return plain
    kind = str(plain.get("type"))
    if kind not in _TYPES:
        _register(Frozen)
        if kind not in _TYPES:
            raise InputError(unknown("type", kind, _TYPES))
    try:
        return _TYPES[kind](**{name: from_json(value) for name, value in plain.items() if name != "type"})
    except TypeError as error:
        raise InputError(f"{kind}: {error}") from None
