"""How observations and actions are declared. Encoders write to a Features, which can also note each field's name."""

import math
from typing import Final

LIMIT: Final = 10.0
SLOTS: Final = 8


class Features:
    def __init__(self, describing: bool = False) -> None:
        self.values: list[float] = []
        self.describing = describing
        self.prefix = ""
        self.fields: list[tuple[str, str]] = []

    def put(self, name: str, meaning: str, value: float) -> None:
        self.values.append(LIMIT if value > LIMIT else -LIMIT if value < -LIMIT else value)
        if self.describing:
            self.fields.append((self.prefix + name, meaning))

    def enter(self, part: str, slot: int = -1) -> None:
        """Name the fields that follow."""
        if self.describing:
            self.prefix = f"{part}." if slot < 0 else f"{part}_{slot}."

    def blank(self, count: int) -> None:
        """Zeros for a part that this seat lacks."""
        self.values += [0.0] * count


class Head:
    """One discrete choice. `default` is the position that a plain script would pick."""

    def __init__(self, name: str, meaning: str, choices: tuple[object, ...], default: int) -> None:
        self.name = name
        self.meaning = meaning
        self.choices = choices
        self.default = default


def log_ratio(value: float, reference: float) -> float:
    return math.log(max(value, 1e-9 + 0.02 * reference) / max(reference, 1e-9)) if reference > 0.0 else 0.0


def flag(condition: bool) -> float:
    return 1.0 if condition else 0.0
