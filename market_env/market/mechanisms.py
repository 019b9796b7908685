"""The bundled auctions, and the ways of sharing without prices."""

from heapq import heapify, heappop, heappush
from typing import ClassVar

from librt.vecs import vec
from mypy_extensions import i64

from market_env.core.sorting import descending
from market_env.market.auction import Award, Mechanism, Step, Supply, at_price, by_price, fill, fit, running_first
from market_env.market.vcg import vcg
from scenarios.units import MILLI


class Uniform(Mechanism):
    """Highest bids win, and pay the price of the first step that does not fit, or their bid if it is lower."""

    one_price: ClassVar[bool] = True

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        filled = vec[i64]([0] * len(steps))
        room = supply.milli_gpus
        price = supply.reserve
        for index in descending(vec[float]([step.price for step in steps])):
            step = steps[index]
            taken = fit(step, 0, room)
            filled[index] = taken
            room -= taken
            # A gang larger than all that is on sale could never win, so its bid costs nothing and says nothing.
            if taken < step.milli_gpus and not (step.whole and step.milli_gpus > supply.milli_gpus):
                price = max(price, step.price)
        return [Award(index, milli, min(price, steps[index].price)) for index, milli in enumerate(filled) if milli > 0]


class PayAsBid(Mechanism):
    """Highest bids win, and each pays its own price."""

    bid_sets_payment: ClassVar[bool] = True

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        filled = fill(steps, by_price(steps), supply.milli_gpus)
        return [Award(index, milli, steps[index].price) for index, milli in enumerate(filled) if milli > 0]


class Vcg(Mechanism):
    """The most valuable allocation. A seat pays the reserve plus the harm it does others."""

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        return vcg(steps, supply)


class Proportional(Mechanism):
    """Shares follow the prices bid. When GPUs are short each winner pays its bid, and otherwise the reserve."""

    bid_sets_payment: ClassVar[bool] = True

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        if sum([step.milli_gpus for step in steps]) <= supply.milli_gpus:
            return at_price([step.milli_gpus for step in steps], supply.reserve)
        filled = _by_highest_average(steps, supply.milli_gpus)
        return [Award(index, milli, steps[index].price) for index, milli in enumerate(filled) if milli > 0]


class PostedPrice(Mechanism):
    """One fixed price. Those willing to pay it keep what they had, and a lottery gives out the rest."""

    preempts: ClassVar[bool] = False

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        price = max(supply.posted_price, supply.reserve)
        willing = [index for index, step in enumerate(steps) if step.price >= price]
        return at_price(fill(steps, running_first(steps, willing), supply.milli_gpus), price)


class Quota(Mechanism):
    """Each seat gets up to its share, free. Prices only rank a seat's own waiting steps."""

    priced: ClassVar[bool] = False
    preempts: ClassVar[bool] = False

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        return at_price(_within_quota(steps, running_first(steps, by_price(steps)), supply), 0.0)


class QuotaBorrow(Mechanism):
    """Quotas, with unused GPUs lent out until their owner wants them back."""

    priced: ClassVar[bool] = False

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        order = running_first(steps, by_price(steps))
        filled = _within_quota(steps, order, supply)
        _keep_then_share(steps, order, filled, supply, [0.0] * len(supply.shares))
        return at_price(filled, 0.0)


class FairShare(Mechanism):
    """Running work is left alone. Free GPUs go to whoever has used least of their share lately."""

    priced: ClassVar[bool] = False
    preempts: ClassVar[bool] = False

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        filled = [0] * len(steps)
        _keep_then_share(steps, by_price(steps), filled, supply, [hours * MILLI for hours in supply.usage])
        return at_price(filled, 0.0)


def _by_highest_average(steps: list[Step], room: int) -> list[int]:
    """D'Hondt's method: the next gang or GPU goes to the seat that would hold least for the price of that very step.

    So an expensive step buys weight for itself alone, and is paid for.
    """
    queues: dict[int, list[int]] = {}
    for index in reversed(by_price(steps)):
        queues.setdefault(steps[index].seat, []).append(index)
    filled = [0] * len(steps)
    had = dict.fromkeys(queues, 0)
    turns = [_turn(steps, queue[-1], filled, 0) for queue in queues.values()]
    heapify(turns)
    while turns and room > 0:
        index = heappop(turns)[1]
        step = steps[index]
        queue = queues[step.seat]
        taken = fit(step, filled[index], room if step.whole else min(room, MILLI))
        filled[index] += taken
        had[step.seat] += taken
        room -= taken
        if taken == 0 or filled[index] == step.milli_gpus:
            queue.pop()
        if queue:
            heappush(turns, _turn(steps, queue[-1], filled, had[step.seat]))
    return filled


def _turn(steps: list[Step], index: int, filled: list[int], had: int) -> tuple[float, int]:
    step = steps[index]
    piece = step.milli_gpus if step.whole else min(step.milli_gpus - filled[index], MILLI)
    return (had + piece) / max(step.price, 1e-12), index


def _within_quota(steps: list[Step], order: list[int], supply: Supply) -> list[int]:
    # Rounding the running total gives whole-GPU quotas that add up to the supply.
    room: list[int] = []
    total_share, given = 0.0, 0
    for share in supply.shares:
        total_share += share
        upto = min(int(total_share * supply.milli_gpus / MILLI + 0.5) * MILLI, supply.milli_gpus)
        room.append(upto - given)
        given = upto
    filled = [0] * len(steps)
    for index in order:
        step = steps[index]
        filled[index] = fit(step, 0, room[step.seat])
        room[step.seat] -= filled[index]
    return filled


def _keep_then_share(steps: list[Step], order: list[int], filled: list[int], supply: Supply, past: list[float]) -> None:
    weights = list(supply.shares)
    running = [index for index in order if steps[index].running]
    _share_out(steps=steps, order=running, filled=filled, supply_milli=supply.milli_gpus, weights=weights, past=past)
    _share_out(steps=steps, order=order, filled=filled, supply_milli=supply.milli_gpus, weights=weights, past=past)


def _share_out(
    steps: list[Step], order: list[int], filled: list[int], supply_milli: int, weights: list[float], past: list[float]
) -> None:
    """Add to `filled`, always serving the seat that has least for its weight."""
    had = list(past)
    room = supply_milli
    for index, step in enumerate(steps):
        had[step.seat] += filled[index]
        room -= filled[index]
    queues: dict[int, list[int]] = {}
    for index in reversed(order):
        if filled[index] < steps[index].milli_gpus:
            queues.setdefault(steps[index].seat, []).append(index)
    # A seat's steps lie together, so any of their positions gives its place in the lottery.
    turns = [(had[seat] / max(weights[seat], 1e-12), queue[0], seat) for seat, queue in queues.items()]
    heapify(turns)
    while turns and room > 0:
        _, lottery, seat = heappop(turns)
        queue = queues[seat]
        index = queue[-1]
        taken = fit(steps[index], filled[index], room if steps[index].whole else min(room, MILLI))
        filled[index] += taken
        had[seat] += taken
        room -= taken
        if taken == 0 or filled[index] == steps[index].milli_gpus:
            queue.pop()
        if queue:
            heappush(turns, (had[seat] / max(weights[seat], 1e-12), lottery, seat))
