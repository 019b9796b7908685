"""PettingZoo environments whose agents are the learners alone, with strategies in the other seats."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from random import Random
from typing import Any

from agents.catalogue import StrategyLike, recipe
from agents.match import Match
from agents.own_mechanism import under
from market_env.environments import MarketEnv, ParallelMarketEnv, _Market
from market_env.episode import Episode
from market_env.orders import Order
from market_env.records.result import Result
from scenarios.errors import InputError, unknown
from scenarios.loading import ScenarioLike, load


class _AmongScripts(_Market):
    def __init__(
        self,
        scenario: ScenarioLike = "baseline",
        learners: Sequence[str] | None = None,
        rivals: Mapping[str, StrategyLike | Sequence[StrategyLike]] | None = None,
        *,
        seeds: Iterable[int] | None = None,
        **options: Any,
    ) -> None:
        """`learners` defaults to the first seat, and the rest play the scenario's strategies unless `rivals` names one.

        A list there is a population, from which each episode's seed draws. A reset without a seed takes the next of
        `seeds`, if they are given. The other options are those of `market_env.env`.
        """
        loaded = load(scenario, options.pop("overrides", None))
        if isinstance(options.get("mechanism"), str):
            loaded = under(loaded, options.pop("mechanism"))
        self._learners = [learners] if isinstance(learners, str) else list(learners or list(loaded.seats)[:1])
        self._rivals = {
            seat: [recipe(own) for own in (given if isinstance(given, list | tuple) else [given])]  # type: ignore[arg-type]
            for seat, given in (rivals or {}).items()
        }
        for seat in [*self._learners, *self._rivals]:
            if seat not in loaded.seats:
                raise InputError(f"{loaded.source}: {unknown('seat', seat, loaded.seats)}")
            if seat in self._rivals and (seat in self._learners or not self._rivals[seat]):
                raise InputError(f"rivals: {seat} is a learner, or its population is empty")
        self._seeds, self._resets = list(seeds or ()), 0
        super().__init__(loaded, **options)

    def _playing(self) -> list[str]:
        return [seat for seat in self.scenario.seats if seat in self._learners]

    def _start(self, seed: int | None) -> None:
        if seed is None and self._seeds:
            seed, self._resets = self._seeds[self._resets % len(self._seeds)], self._resets + 1
        super()._start(seed)

    @cached_property
    def _match(self) -> Match:
        """Until `reset` replaces it."""
        raise InputError("call reset() first")

    def _new_match(self, seed: int, record: bool) -> Match:
        luck = Random(f"{seed}/rivals")
        seating: dict[str, StrategyLike] = {seat: luck.choice(own) for seat, own in sorted(self._rivals.items())}
        seating |= dict.fromkeys(self._learners, learner)
        options: dict[str, Any] = {"mechanism": self._mechanism, "serving_backend": self._serving_backend}
        return Match(self.scenario, seed, seating, record=record, **options)

    def _new_episode(self, seed: int) -> Episode:
        self._match, self._given = self._new_match(seed, record=False), list[list[list[Order]]]()
        return self._match._episode

    def _play(self, orders: list[list[Order]]) -> list[int]:
        self._given.append(self._match._with_rivals(dict(zip(self._seats, orders))))
        return self._episode.step(self._given[-1])

    def result(self) -> Result:
        """The episode so far, with all its tables. They are made now, from its orders, so that steps stay quick."""
        again = self._new_match(self._match._episode.game.seed, record=True)
        for orders in self._given:
            again._play(orders)
        return again.result()


class learner:
    """Holds a learner's seat, and gives it its name in the tables."""

    def act(self, view: object) -> list[Order]:
        return []


class env(_AmongScripts, MarketEnv):
    """The AEC form."""


class parallel_env(_AmongScripts, ParallelMarketEnv):
    """The Parallel form."""
