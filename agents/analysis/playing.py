"""Play a seat yourself, in a notebook."""

from collections.abc import Sequence
from typing import Any

import traitlets

from agents.analysis.order_form import Row, controls, label, order_of, rows_for
from agents.match import Match
from market_env.orders import Order
from market_env.viewer.data import packed
from market_env.viewer.widget import Viewer
from scenarios.errors import InputError
from scenarios.units import MICROS


class SeatWidget(Viewer):
    """The seat's strategy suggests each tick's orders, and you change, remove or add to them.

    `match` is your game so far. The buttons call `step`, `undo` and `finish`, and so can you.
    """

    turn = traitlets.Dict().tag(sync=True)
    problem = traitlets.Dict().tag(sync=True)  # apart from the turn, so that what was typed stays

    def __init__(self, match: Match, seat: str) -> None:
        match.position(seat)
        self.match = match.fork()
        self.played_seat = seat
        self._earlier: list[Match] = []
        # What the seat's own strategy makes of the same random draws, by tick.
        unaided = match.fork(record=False)
        self._unaided = {unaided.tick: unaided.scores()[seat]}
        while not unaided.done:
            unaided.step()
            self._unaided[unaided.tick] = unaided.scores()[seat]
        super().__init__(self.match.result(), seat=seat)
        self.on_msg(self._pressed)
        self._show()

    def orders(self) -> list[Order]:
        """What the seat's strategy would give in this tick."""
        return self.match.orders(self.played_seat)

    def step(self, orders: Order | Sequence[Order] | None = None) -> None:
        """Play a tick with these orders, or by default the strategy's."""
        self._go_on_with(self._stepped(self.orders() if orders is None else orders))

    def undo(self) -> None:
        """Take back the last step."""
        if self._earlier:
            self.match = self._earlier.pop()
        self._show()

    def finish(self) -> None:
        """Let the seat's strategy play the rest."""
        self._go_on_with(self.match.fork().run())

    def _stepped(self, orders: Order | Sequence[Order]) -> Match:
        later = self.match.fork()
        later.step({self.played_seat: orders})
        return later

    def _go_on_with(self, later: Match) -> None:
        self._earlier.append(self.match)
        self.match = later
        self._show()

    def _submit(self, rows: Sequence[Row]) -> None:
        """The tick is not spent if a row that you changed is no order, or would be refused."""
        view = self.match.view(self.played_seat)
        orders = [order_of(view, row) for row in rows]
        later = self._stepped([order for order in orders if order is not None])
        seat = later.game.by_name[self.played_seat]
        for refused, text in zip(seat.refused, seat.refusals):
            for row, order in zip(rows, orders):
                if order is refused and row.get("changed"):
                    raise InputError(f"{label(row)} would be refused: {text.partition(': ')[2]}")
        self._go_on_with(later)

    def _pressed(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        if message["form"] != self.turn["form"]:  # pressed again before the answer came
            return
        try:
            if message["button"] == "step":
                self._submit(message["rows"])
            elif message["button"] == "undo":
                self.undo()
            else:
                self.finish()
        except InputError as error:
            self.problem = {"text": f"{error}. The tick is not yet played.", "count": self.problem.get("count", 0) + 1}

    def _show(self) -> None:
        match, seat = self.match, self.played_seat
        result = match.result()
        view = match.view(seat)
        orders = [] if match.done else self.orders()
        outcome = result.summary["seats"][seat]
        with self.hold_sync():
            self.data = packed(result)
            self.tick = max(match.tick - 1, 0)
            self.turn = {
                "form": self.turn.get("form", 0) + 1,
                "seat": seat,
                "tick": match.tick,
                "done": match.done,
                "can_undo": bool(self._earlier),
                "budget": match.game.by_name[seat].budget / MICROS,
                "spent": outcome["spent"],
                "left": view.budget,
                "strategy": outcome["strategy"],
                "yours": outcome["reward"],
                "unaided": self._unaided[match.tick],
                "prices": [(pool.name, pool.price, pool.reserve) for pool in view.pools],
                "controls": controls(view, orders),
                "rows": [] if match.done else rows_for(view, orders),
            }
