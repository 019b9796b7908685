"""Play a seat yourself, in a notebook."""

from collections.abc import Mapping
from typing import Any

import traitlets

from agents.match import Match
from market_env.orders import Order, bid_for_capacity, rent_cloud
from market_env.viewer.data import packed
from market_env.viewer.widget import Viewer
from scenarios.errors import InputError


class SeatWidget(Viewer):
    """The seat's strategy suggests each tick's orders, and you change its bids for the ready jobs.

    `match` is your game so far. The buttons call `step`, `undo` and `finish`, and so can you.
    """

    turn = traitlets.Dict().tag(sync=True)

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

    def step(self, bids: Mapping[str, tuple[float | None, str | None]] | None = None) -> None:
        """Play a tick. `bids` has a price and a pool for each job that you decide, or a price of None for no bid."""
        bids = bids or {}
        seat = self.played_seat
        gangs = {job.name: job.gpus for job in self.match.view(seat).jobs}
        orders: list[Order] = [order for order in self.match.orders(seat) if getattr(order, "job", None) not in bids]
        for job, (price, pool) in bids.items():
            if job not in gangs:
                raise InputError(f"{seat} has no unfinished job {job!r}")
            if price is not None:
                orders.append(bid_for_capacity(gangs[job], price, job=job, pool=pool))
        self._earlier.append(self.match.fork())
        self.match.step({seat: orders})
        self._show()

    def undo(self) -> None:
        """Take back the last step."""
        if self._earlier:
            self.match = self._earlier.pop()
        self._show()

    def finish(self) -> None:
        """Let the seat's strategy play the rest."""
        self._earlier.append(self.match.fork())
        self.match.run()
        self._show()

    def _pressed(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        try:
            if message["button"] == "step":
                self.step(message["bids"])
            elif message["button"] == "undo":
                self.undo()
            else:
                self.finish()
        except InputError as error:
            self.turn = self.turn | {"problem": str(error), "presses": self.turn["presses"] + 1}

    def _show(self) -> None:
        match = self.match
        seat = self.played_seat
        result = match.result()
        view = match.view(seat)
        suggested = {} if match.done else {getattr(order, "job", None): order for order in match.orders(seat)}
        with self.hold_sync():
            self.data = packed(result)
            self.tick = max(match.tick - 1, 0)
            self.turn = {
                "seat": seat,
                "tick": match.tick,
                "done": match.done,
                "can_undo": bool(self._earlier),
                "budget": view.budget,
                "strategy": result.summary["seats"][seat]["strategy"],
                "yours": match.scores()[seat],
                "unaided": self._unaided[match.tick],
                "pools": [pool.name for pool in view.pools],
                "jobs": [_job_row(job, suggested.get(job.name)) for job in view.jobs if job.ready and not match.done],
                "problem": "; ".join(view.refusals),
                "presses": self.turn.get("presses", 0) + 1,
            }


def _job_row(job: Any, order: Order | None) -> dict[str, Any]:
    is_bid = isinstance(order, bid_for_capacity)
    return {
        "job": job.name,
        "gpus": job.gpus,
        "worth": job.value_per_gpu_hour,
        "slack_s": job.slack_s,
        "price": getattr(order, "price", None) if is_bid else None,
        "pool": getattr(order, "pool", None) or job.pool,
        "in_cloud": isinstance(order, rent_cloud),
    }
