"""How a run learns."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agents.catalogue import Recipe, StrategyLike, recipe
from agents.environments import Rivals, population
from agents.learning.own_module import OwnModule
from agents.learning.settings import PpoSettings
from market_env.spaces.declaring import Spaces
from market_env.spaces.roles import FULL, OPEN, spaces_named
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import Scenario, role_of

ALGORITHMS = ("ppo", "es")


@dataclass(frozen=True)
class Method:
    """The arguments of `agents.train` that say how, and not what, to learn."""

    spaces: str | Spaces | None = None
    per_seat: bool = False  # otherwise the seats of one role share a network
    ppo: PpoSettings = field(default_factory=PpoSettings)
    module: OwnModule | None = None
    algorithm: str = "ppo"
    start_from: Sequence[StrategyLike] = ()  # each learner starts as a clone of the first that plays its role
    memory: bool = False
    central_critic: bool = False
    rivals: Rivals = field(default_factory=dict)
    validation_seeds: int = 64

    def spaces_for(self, scenarios: Sequence[Scenario], resumed: Spaces | None) -> Spaces:
        """Those that were asked for, else those of the run so far, else the ones that suit the method."""
        if self.algorithm not in ALGORITHMS:
            raise InputError(unknown("algorithm", self.algorithm, ALGORITHMS))
        if self.memory and len({scenario.ticks for scenario in scenarios}) > 1:
            raise InputError("a policy with memory trains on scenarios of the same length")
        needs_dials = bool(self.start_from or self.memory or self.central_critic or self.algorithm == "es")
        needs_heads = bool(self.module or self.ppo.start or self.ppo.hold)
        spaces = spaces_named(self.spaces or resumed or (FULL if needs_dials else scenarios[0].spaces))
        if spaces is FULL and needs_heads and not self.spaces and not needs_dials:
            return OPEN
        has_dials = any(role_spaces.continuous for role_spaces in spaces.by_role.values())
        if needs_dials and not has_dials:
            raise InputError(f"cloning, memory, a central critic and es need the full spaces, not {spaces.name}")
        if needs_heads and has_dials:
            raise InputError("a module of your own, start and hold need discrete spaces, such as full_discrete")
        return spaces

    def teacher_for(self, seat: str) -> Recipe:
        """The strategy that this seat starts as a clone of."""
        for given in self.start_from:
            if role_of(seat) in recipe(given).roles:
                return recipe(given)
        raise InputError(f"none of the strategies to start from plays a {role_of(seat)}; name one for each role")

    def noted(self) -> dict[str, Any]:
        """What a resumed run must keep to. A default is left out, as it is in format 1."""
        noted = {
            "per_seat": self.per_seat,
            "ppo": self.ppo.model_dump(exclude_defaults=True),
            "module": self.module and hashlib.sha256(self.module.code).hexdigest()[:16],
            "es": self.algorithm == "es",
            "from": [recipe(given).name for given in self.start_from],
            "memory": self.memory,
            "central_critic": self.central_critic,
            "rivals": {seat: [member.name for member in population(given)] for seat, given in self.rivals.items()},
            "validation_seeds": self.validation_seeds != Method.validation_seeds and self.validation_seeds,
        }
        return {name: value for name, value in noted.items() if value}
