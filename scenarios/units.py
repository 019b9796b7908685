"""The units that everything is counted in. GPUs are thousandths and money micro-dollars, so both add up exactly."""

from typing import Final

MILLI: Final = 1000  # thousandths in a GPU, or in a CPU core
MICROS: Final = 1e6  # in a dollar
MS: Final = 1e3  # in a second
HOUR_S: Final = 3600.0
DAY_S: Final = 24 * HOUR_S
WEEK_S: Final = 7 * DAY_S


def to_milli(gpus: float) -> int:
    """GPUs as the nearest whole number of thousandths."""
    return int(gpus * MILLI + 0.5)


def micros(dollars: float) -> int:
    """Dollars, not negative, as the nearest whole number of micro-dollars."""
    return int(dollars * MICROS + 0.5)


def rent_micros(price: float, milli_gpus: int, seconds: float) -> int:
    """Rent at a price per GPU-hour, rounded down so that nobody pays more than they bid."""
    return int(price * milli_gpus * seconds / (HOUR_S * MILLI / MICROS) + 1e-6)
