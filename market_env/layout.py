"""The names and meanings of each role's observation fields, read from the encoders themselves."""

from functools import cache

from market_env.game import Game
from market_env.spaces.roles import write
from market_env.spaces.sheet import SLOTS, Sheet
from market_env.viewing import Viewer
from scenarios.schema.scenario import Scenario


@cache
def observation_fields(role: str) -> list[tuple[str, str]]:
    """(name, meaning) for each position."""
    with_every_part = Scenario.model_validate({
        "ticks": 1,
        "nodes": [{"count": SLOTS}],
        "seats": {"tenant_0": {"service": {}}, "broker_0": {}, "finops_0": {"organisation": {"self_hosted": {}}}, "operator_0": {}},
        "jobs": [{"name": slot, "gpus": 1, "duration_s": 1} for slot in range(SLOTS)],
    })  # fmt: skip
    game, sheet = Game(with_every_part, 0), Sheet(describing=True)
    write(sheet, Viewer(game).view(game.by_name[f"{role}_0"].index))
    return sheet.fields
