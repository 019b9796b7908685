"""The forward book: blocks, and limit orders, for each pool and delivery window."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.blocks import quote_ticks, unquoted_gpus
from market_env.orders import Order, buy_block, buy_forward, cancel_forward, sell_forward
from market_env.spaces.declaring import Features, flag, log_ratio
from market_env.spaces.dials import UNUSED, Dial, SlotPart
from market_env.spaces.draft import Draft
from market_env.views.ahead import ForwardView
from market_env.views.market import View

WINDOW_SLOTS: Final = 12
FIELDS: Final = 18
BUY: Final = 1
SELL: Final = 2
CANCEL: Final = 3
DIALS: Final[list[Dial]] = [
    Dial("blocks", "Blocks to buy from this window", ("none", "one", "two"), ("can_buy_block", "can_buy_two")),
    Dial(
        "trade",
        "Buy in this tick, offer for an hour, or withdraw its resting orders",
        ("none", "buy", "sell", "cancel"),
        ("has_ask", "can_sell", "is_quoted"),
    ),
    Dial(
        "size", "To buy, GPUs over 32. To sell, the share of those not yet offered", low=0.02, high=1.2, switch="trade"
    ),
    Dial("price", "Over the spot price to expect then", low=0.4, high=2.5, switch="trade"),
]
GPUS_TO_BUY: Final = 32.0


def _book(view: View) -> ForwardView:
    assert view.forwards is not None
    return view.forwards


def _expected_price(draft: Draft, slot: int) -> float:
    supply = draft.supply
    return supply.price(slot % supply.per_pool, slot // supply.per_pool)


@mypyc_attr(serializable=True)
class Windows(SlotPart):
    """By pool, and then by time."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("window", WINDOW_SLOTS, FIELDS, DIALS, continuous)

    def count(self, draft: Draft) -> int:
        """Those that can be traded."""
        book = draft.view.forwards
        return 0 if book is None else len(book.windows)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """What a block would return, and the state of the book."""
        view = draft.view
        book = _book(view)
        window = book.windows[slot]
        values = draft.block_values()
        value = values[slot]
        costs = draft.block_costs()
        cost = costs[slot]
        affordable = min(window.nodes_for_sale, int(view.budget / max(cost, 1e-9)))
        best_net = -1.0
        per_pool = draft.supply.per_pool
        for other in range(slot - slot % per_pool, slot - slot % per_pool + per_pool):
            if book.windows[other].nodes_for_sale and costs[other] <= view.budget:
                best_net = max(best_net, values[other].resale - values[other].own_loss)
        expected = _expected_price(draft, slot)
        unquoted = unquoted_gpus(book, slot)
        quoted = any(resting.window == window.window and resting.pool == window.pool for resting in book.resting)
        block_gpus = max(window.block_gpus, 8)
        features.put("present", "1 if the window can be traded", 1.0)
        features.put("first_pool", "1 if it is of the first pool", flag(window.pool == view.pools[0].name))
        features.put("wait", "Hours until it opens, over 6", (window.first_tick - view.tick) * view.tick_hours / 6.0)
        features.put("last_chance", "1 if it opens in the next tick", flag(window.first_tick == view.tick + 1))
        features.put(
            "turn",
            "1 in one tick of so many as its role has seats, and for one seat at a time",
            flag(draft.has_the_turn),
        )
        features.put("can_buy_block", "1 if a block is for sale and within the budget", flag(affordable >= 1))
        features.put("can_buy_two", "1 if two are", flag(affordable >= 2))
        features.put(
            "cost", "Of a block, over the starting budget", min(cost / max(view.rules.starting_budget, 1e-9), 3.0)
        )
        features.put(
            "return", "Five times the gain to expect on a block, over its cost", min(5.0 * (value.resale - 1.0), 5.0)
        )
        features.put(
            "own_loss", "Likewise for the fall in price of what the seat holds", min(5.0 * value.own_loss, 5.0)
        )
        features.put("price_fall", "Likewise for that of a block of other GPUs", min(5.0 * value.price_fall, 5.0))
        features.put(
            "behind",
            "Likewise for how far its net gain is behind the pool's best",
            min(max(10.0 * (best_net - value.resale + value.own_loss), 0.0), 3.0),
        )
        features.put("position", "Blocks' worth of GPUs that the seat holds", book.positions[slot] / block_gpus)
        features.put("sold", "Blocks that anyone has bought, over 3", window.nodes_sold / 3.0)
        features.put("has_ask", "1 if GPUs are on offer", flag(len(window.asks) > 0))
        features.put(
            "ask",
            "Log of the best ask, over the spot price to expect",
            log_ratio(window.asks[0][0], expected) if window.asks else 0.0,
        )
        features.put("can_sell", "1 if it holds GPUs that it has not offered", flag(unquoted > 0))
        features.put("is_quoted", "1 if it has an order resting", flag(quoted))

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """What cannot be done is left out."""
        book = _book(draft.view)
        window = book.windows[slot]
        orders = draft.orders
        if settings[0] and window.nodes_for_sale:
            orders += [buy_block(window.window, 1, window.pool)] * int(settings[0])
        trade = int(settings[1])
        if trade == CANCEL:
            for resting in book.resting:
                if resting.window == window.window and resting.pool == window.pool:
                    orders.append(cancel_forward(resting.id))
        elif trade:
            price = settings[3] * _expected_price(draft, slot)
            unquoted = unquoted_gpus(book, slot)
            if trade == BUY:
                orders.append(
                    buy_forward(window.window, max(round(settings[2] * GPUS_TO_BUY), 1), price, window.pool, 1)
                )
            elif unquoted > 0:
                gpus = min(max(round(settings[2] * unquoted), 1), unquoted)
                orders.append(sell_forward(window.window, gpus, price, window.pool, quote_ticks(draft.view)))

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """Of several orders in one window, the last counts."""
        view = draft.view
        book = _book(view)
        window = book.windows[slot]
        settings = [0.0, 0.0, UNUSED, UNUSED]
        for order in orders:
            if (
                isinstance(order, buy_block)
                and order.window == window.window
                and view.pool(order.pool).name == window.pool
            ):
                settings[0] = min(settings[0] + order.nodes, 2.0)
            elif (
                isinstance(order, buy_forward)
                and order.window == window.window
                and view.pool(order.pool).name == window.pool
            ):
                settings[1:] = [
                    float(BUY),
                    order.gpus / GPUS_TO_BUY,
                    order.price / _expected_price(draft, slot),
                ]
            elif (
                isinstance(order, sell_forward)
                and order.window == window.window
                and view.pool(order.pool).name == window.pool
            ):
                unquoted = unquoted_gpus(book, slot)
                if unquoted > 0:
                    settings[1:] = [
                        float(SELL),
                        order.gpus / unquoted,
                        order.price / _expected_price(draft, slot),
                    ]
        return settings
