"""A game with its views: what the environments, scripts and learners all drive."""

from collections.abc import Callable
from typing import Any

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.core.ledger import KINDS, Total
from market_env.engine.game import Game
from market_env.engine.viewing.builder import ViewBuilder
from market_env.orders import Order, checked
from market_env.views.market import View
from scenarios.units import MICROS
from scenarios.vectors import zeros


@mypyc_attr(serializable=True)
class Episode:
    """Owns a game and the views of its current tick, which are built when first asked for."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.builder = ViewBuilder(game)
        self.views: list[View | None] = [None] * len(game.seats)
        self.itemised = [[Total() for _ in KINDS] for _ in game.seats]

    def view(self, index: int) -> View:
        """For the seat at this position."""
        view = self.views[index]
        if view is None:
            view = self.views[index] = self.builder.view(index)
        return view

    def ask(self, acts: list[Callable[[View], Any] | None], is_live: list[bool]) -> list[list[Order]]:
        """Each seat's orders, from its strategy's `act`. A seat without one gives none.

        `is_live` says which seats have a bundled script that a live view will do for.
        """
        orders: list[list[Order]] = []
        for index, act in enumerate(acts):
            if act is None:
                orders.append([])
            elif is_live[index]:
                orders.append(act(self.builder.live_view(index, with_announced=False)))
            else:
                orders.append(checked(act(self.view(index))))
        return orders

    def step(self, orders: list[list[Order]]) -> list[int]:
        """Play a tick, and return each seat's gain in micro-dollars."""
        gains = self.game.step(orders)
        self.views = [None] * len(gains)
        return gains

    def itemise(self, index: int, scale: float = 1.0) -> dict[str, float]:
        """A seat's dollars by kind since this was last called, times `scale`. An owner's take in its teams'."""
        changes = self.changes_by_kind(index, scale)
        return {KINDS[kind]: dollars for kind, dollars in enumerate(changes) if dollars}

    def changes_by_kind(self, index: int, scale: float) -> vec[float]:
        """As `itemise`, in the order of KINDS."""
        seat = self.game.seats[index]
        itemised = self.itemised[index]
        changes = zeros(len(KINDS))
        for kind in range(len(changes)):
            total = seat.account.total(kind)
            for team in seat.teams:
                total += team.account.total(kind)
            before = itemised[kind]
            if total != before.amount:
                changes[kind] = (total - before.amount) / MICROS * scale
                before.amount = total
        return changes
