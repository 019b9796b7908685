"""Short scored tasks: a seat in a scenario of 8 to 12 ticks, set against doing nothing and the best script."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from agents.catalogue import StrategyLike
from agents.llm.briefing import briefing
from agents.llm.order_json import SHAPE, read_orders
from agents.llm.text import text_view
from agents.match import Match
from market_env.plots.numbers import money
from market_env.views.market import View
from scenarios.errors import InputError, unknown
from scenarios.loading import load
from scenarios.parsing import parse_yaml
from scenarios.schema.scenario import Scenario

FIRST_TASK = "buying_easy"  # for a reset that names none
LEAST_STAKE = 0.01  # of what doing nothing makes; a seed on which scripts gain less must not pay 1 for a cent


@dataclass(frozen=True)
class Task:
    """`changes` are overrides of the bundled scenario `base`. The best of `references` on a seed scores 1 there."""

    id: str
    about: str
    base: str
    seat: str
    references: list[str]
    changes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def scenario(self) -> Scenario:
        """The scenario that it is played in."""
        return _scenario(self.id)

    def listing(self) -> dict[str, Any]:
        """Its line in `gpu-market list --json`."""
        family, _, level = self.id.partition("_")
        return {"id": self.id, "family": family, "level": level, "steps": self.scenario.ticks, "about": self.about}


TASKS = {
    name: Task(name, **fields)
    for name, fields in parse_yaml(files(__package__).joinpath("tasks.yaml").read_text(), "tasks.yaml").items()
}


@cache
def _scenario(task_id: str) -> Scenario:
    return load(TASKS[task_id].base, TASKS[task_id].changes)


def task_named(task_id: Any) -> Task:
    """Raises InputError for an unknown name."""
    if not isinstance(task_id, str) or task_id not in TASKS:
        raise InputError(unknown("task", f"{task_id!s:.60}", TASKS))
    return TASKS[task_id]


@dataclass(frozen=True)
class Outcome:
    """A seat's whole episode."""

    dollars: float
    by_kind: Mapping[str, float]

    @classmethod
    def of(cls, match: Match, seat: str) -> "Outcome":
        """From a finished match."""
        return cls(match.scores()[seat], match.itemise(seat))


def played(task: Task, seed: int, strategy: StrategyLike) -> Outcome:
    """How a strategy does in the task's seat."""
    return Outcome.of(Match(task.scenario, seed, {task.seat: strategy}, record=False).run(), task.seat)


@lru_cache(maxsize=4096)
def scale(task_id: str, seed: int) -> tuple[Outcome, Outcome]:
    """What scores 0 on this seed, and what scores 1."""
    task = TASKS[task_id]
    outcomes = [played(task, seed, name) for name in ("noop", *task.references)]
    return outcomes[0], max(outcomes, key=lambda outcome: outcome.dollars)


def score(task: Task, seed: int, outcome: Outcome) -> float:
    """From 0 for doing nothing to 1 for the best reference on that seed."""
    idle, best = scale(task.id, seed)
    stake = max(best.dollars - idle.dollars, LEAST_STAKE * abs(idle.dollars), 1e-6)
    return min(max((outcome.dollars - idle.dollars) / stake, 0.0), 1.0)


def feedback(task: Task, seed: int, outcome: Outcome) -> str:
    """The score, and the kinds of money in which it fell furthest behind the reference."""
    idle, best = scale(task.id, seed)
    gaps = {
        kind: best.by_kind.get(kind, 0) - outcome.by_kind.get(kind, 0) for kind in {**best.by_kind, **outcome.by_kind}
    }
    lines = [
        f"Score {score(task, seed, outcome):.2f}. You made {money(outcome.dollars, 2)}; doing nothing makes "
        f"{money(idle.dollars, 2)}, and the reference {money(best.dollars, 2)}."
    ]
    lines += [
        f"Lost ${gaps[kind]:,.2f} on {kind.replace('_', ' ')}: {money(outcome.by_kind.get(kind, 0), 2)} against the "
        f"reference's {money(best.by_kind.get(kind, 0), 2)}."
        for kind in sorted(gaps, key=lambda kind: -gaps[kind])[:3]
        if gaps[kind] >= 0.005
    ]
    return "\n".join(lines)


class TaskEpisode:
    """One play of a task, in text. The whole score is the last step's reward, so stopping early earns nothing.

    Args:
        task_id: As `gpu-market list` shows it.
        seed: Fixes every random draw.
        shape: Tells the model how to give orders.

    Raises:
        InputError: For an unknown task.
    """

    def __init__(self, task_id: str, seed: int = 0, shape: str = SHAPE) -> None:
        if not hasattr(seed, "__index__") or not 0 <= seed < 2**63:
            raise InputError(f"the seed must be a whole number from 0, got {seed!r:.40}")
        self.task = task_named(task_id)
        self.seed = operator.index(seed)
        self._match = Match(self.task.scenario, self.seed, record=False)
        self.score: float | None = None  # until the end
        self.text = f"{briefing(self.view, shape)}\n\n{text_view(self.view)}"
        self.mends: list[str] = []
        self._shape = shape

    @property
    def view(self) -> View:
        """What the task's seat sees now."""
        return self._match.view(self.task.seat)

    @property
    def done(self) -> bool:
        """Whether the last tick has been played."""
        return self._match.done

    def step(self, reply: Any) -> float:
        """Play a tick with a reply's sound orders, as text or parsed JSON. Returns the reward, and renews `text`."""
        if self.done:
            raise InputError("the episode is over; reset to play another")
        orders, self.mends = read_orders(reply, self._shape)
        self._match.step({self.task.seat: orders})
        if not self.done:
            self.text = text_view(self.view, self.mends)
            return 0.0
        outcome = Outcome.of(self._match, self.task.seat)
        self.score = score(self.task, self.seed, outcome)
        self.text = "\n".join([*self.mends, feedback(self.task, self.seed, outcome)])
        return self.score
