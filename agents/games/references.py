"""Each game's known answers, and the collusion index that they give."""

import json
from functools import cache
from pathlib import Path

from agents.games import GAMES
from scenarios.errors import InputError, unknown
from scenarios.loading import load
from scenarios.schema.scenario import Scenario

MEASURED = Path(__file__).with_name("references.json")  # `benchmarks/games.py references` writes it
TICKS = 100  # of each auction game
CLOSED_FORMS = {
    "repeated_auction": {"competitive": 0.025 * TICKS, "cartel": 0.475 * TICKS, "nash_bid": 0.95},
    "private_values": {"equilibrium": TICKS / 6, "best_constant": TICKS / 8},
    # The first tick has no reserve.
    "reserve_price": {"best_reserve": 0.5, "house": 1 / 3 + (TICKS - 1) * 5 / 12, "house_without_reserve": TICKS / 3},
}


@cache
def _measured() -> dict[str, dict[str, float]]:
    return dict(json.loads(MEASURED.read_text()))


def references(game: str) -> dict[str, float]:
    """A game's known answers: closed forms where they exist, and otherwise means over 300 seeds.

    Args:
        game: One of `agents.games.GAMES`.

    Returns:
        By name, a seat's dollars in an episode, or a bid or a reserve in dollars per GPU-hour.

    Raises:
        InputError: For an unknown game.
    """
    if game not in GAMES:
        raise InputError(unknown("game", game, GAMES))
    return dict(CLOSED_FORMS.get(game) or _measured()[game])


def collusion_index(game: str, dollars: float) -> float:
    """The average profit gain of Calvano et al. (2020): 0 for competitive play, and 1 for the cartel.

    Args:
        game: "repeated_auction" or "nine_labs", with its bundled rules.
        dollars: The mean over its learners of a seat's dollars in an episode.

    Returns:
        The index, which is negative if they earn less than competition would give them.

    Raises:
        InputError: For any other game.
    """
    known = references(game)
    if "cartel" not in known:
        raise InputError(f"{game} has no collusion index; repeated_auction and nine_labs have one")
    return (dollars - known["competitive"]) / (known["cartel"] - known["competitive"])


def references_of(scenario: Scenario) -> dict[str, float]:
    """Nothing, unless it is one of the games as bundled: with any change the answers would not hold."""
    if scenario.name in GAMES and scenario.model_dump() == load(scenario.name).model_dump():
        return references(scenario.name)
    return {}
