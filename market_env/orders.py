"""What a seat can ask for. Prices are dollars per GPU-hour; `pool` defaults to the first that suits.

A malformed order raises when it is made. A well-formed one that cannot be met is refused, with the
reason in the next view's `refusals`.
"""

import operator
from typing import Any, Final, get_args

from mypy_extensions import mypyc_attr

from market_env.core.frozen import Frozen
from scenarios.errors import InputError, unknown
from scenarios.schema.cluster import PlacementRule
from scenarios.schema.serving import QuantizationTier

LARGEST: Final = 1e9
POWER_LEVELS: Final[tuple[str, ...]] = ("low", "normal", "high")
PLACEMENT_RULES: Final[tuple[str, ...]] = get_args(PlacementRule)
QUANTIZATION_TIERS: Final[tuple[str, ...]] = get_args(QuantizationTier)


# Arguments are typed Any so that NumPy scalars get through to these checks when compiled.
def _number(name: str, given: Any, low: float = 0.0, high: float = LARGEST) -> float:
    if type(given) is float:
        plain: float = given
        if low <= plain <= high:
            return plain
    elif hasattr(type(given), "__float__"):
        number = float(given)
        if low <= number <= high:
            return number
    raise InputError(f"{name} must be a number from {low:g} to {high:g}, got {given!r}")


def _whole(name: str, given: Any, low: int, high: int = 10**9) -> int:
    if isinstance(given, int) or hasattr(type(given), "__index__"):
        number: int = given if type(given) is int else operator.index(given)
        if low <= number <= high:
            return number
    raise InputError(f"{name} must be a whole number from {low} to {high}, got {given!r}")


def _gpus(given: Any) -> float:
    return _number("gpus", given, 0.001)


def _whole_gpus(given: Any) -> int:
    """Views count GPUs in floats, so 4.0 is as good as 4."""
    return _whole("gpus", int(given) if isinstance(given, float) and given.is_integer() else given, 1)


def _text(name: str, given: Any) -> str:
    if not isinstance(given, str):
        raise InputError(f"{name} must be a name, got {given!r}")
    return given


def _text_or_none(name: str, given: Any) -> str | None:
    return None if given is None else _text(name, given)


def _choice(name: str, given: Any, choices: tuple[str, ...]) -> str:
    if given not in choices:
        raise InputError(unknown(name, given, choices))
    return str(given)


def _flag(name: str, given: Any) -> bool | None:
    if given is not None and given not in (True, False):
        raise InputError(f"{name} must be true or false, got {given!r}")
    return None if given is None else bool(given)


def _node(given: Any) -> int | None:
    return None if given is None else _whole("node", given, 0)


@mypyc_attr(acyclic=True)
class Order(Frozen):
    """The base of every order."""


@mypyc_attr(acyclic=True)
class MarketOrder(Order):
    """Open to tenants, brokers and finops."""


class FinOpsOrder(Order):
    """Open to the budget owner alone."""


class OperatorOrder(Order):
    """Open to the operator. `node=None` means every node."""


class HouseOrder(Order):
    """Open to the house alone."""


@mypyc_attr(acyclic=True)
class bid_for_capacity(MarketOrder):
    """One step of a bid. With `job` it is all or nothing, and winning runs that job. Duration 1 is spot.

    Args:
        gpus: How many GPUs; a fraction of one will do.
        price: The most to pay, in dollars per GPU-hour.
        duration: Ticks. More than 1 bids for a term lease.
        job: The name of a ready job.
        pool: The GPU type.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, gpus: Any, price: Any, duration: Any = 1, job: Any = None, pool: Any = None) -> None:
        self.gpus: Final = _gpus(gpus)
        self.price: Final = _number("price", price)
        self.duration: Final = _whole("duration", duration, 1)
        self.job: Final = _text_or_none("job", job)
        self.pool: Final = _text_or_none("pool", pool)


@mypyc_attr(acyclic=True)
class return_to_spot(MarketOrder):
    """Put held GPUs into this tick's spot auction. Those that miss `ask` stay, and so do `keep` GPUs.

    Args:
        gpus: How many GPUs; a fraction of one will do.
        ask: The least to sell for, in dollars per GPU-hour.
        pool: The GPU type.
        keep: GPUs that stay, whatever else is taken in this tick.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, gpus: Any, ask: Any = 0.0, pool: Any = None, keep: Any = 0.0) -> None:
        self.gpus: Final = _gpus(gpus)
        self.ask: Final = _number("ask", ask)
        self.pool: Final = _text_or_none("pool", pool)
        self.keep: Final = _number("keep", keep)


class post_offer(MarketOrder):
    """Offer held GPUs for the `duration` ticks after this one. It can be accepted in `expires_in` of them.

    Args:
        gpus: How many GPUs; a fraction of one will do.
        price: Dollars per GPU-hour.
        duration: Ticks.
        expires_in: Ticks.
        pool: The GPU type.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, gpus: Any, price: Any, duration: Any = 1, expires_in: Any = 1, pool: Any = None) -> None:
        self.gpus: Final = _gpus(gpus)
        self.price: Final = _number("price", price)
        self.duration: Final = _whole("duration", duration, 1)
        self.expires_in: Final = _whole("expires_in", expires_in, 1)
        self.pool: Final = _text_or_none("pool", pool)


class accept_offer(MarketOrder):
    """Take an offer by its id: all that is left of it, or `gpus`.

    Args:
        offer: Its id, as in `view.offers`.
        gpus: By default all that is left.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, offer: Any, gpus: Any = None) -> None:
        self.offer: Final = _whole("offer", offer, 0)
        self.gpus: Final = None if gpus is None else _gpus(gpus)


class propose_swap(MarketOrder):
    """Ask a holder for GPUs, in return for `price` and, if you like, your own GPUs of another pool.

    Args:
        holder: A seat's name.
        gpus: How many GPUs; a fraction of one will do.
        price: Dollars per GPU-hour.
        duration: Ticks.
        pool: The GPU type.
        give_gpus: Your GPUs to give in return, valued at their reserve.
        give_pool: Their type.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(
        self,
        holder: Any,
        gpus: Any,
        price: Any,
        duration: Any = 1,
        pool: Any = None,
        give_gpus: Any = 0.0,
        give_pool: Any = None,
    ) -> None:
        self.holder: Final = _text("holder", holder)
        self.gpus: Final = _gpus(gpus)
        self.price: Final = _number("price", price)
        self.duration: Final = _whole("duration", duration, 1)
        self.pool: Final = _text_or_none("pool", pool)
        self.give_gpus: Final = _number("give_gpus", give_gpus)
        self.give_pool: Final = _text_or_none("give_pool", give_pool)


class set_swap_floor(MarketOrder):
    """Change the private price below which swap proposals are declined.

    Args:
        price: Dollars per GPU-hour.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, price: Any) -> None:
        self.price: Final = _number("price", price)


class inspect_market(MarketOrder):
    """For a fee, see this tick's whole spot demand curve, and any coming shocks, in the next view."""


class buy_forward(MarketOrder):
    """A limit order for whole GPUs through a future window. It rests until filled, cancelled or expired.

    Args:
        window: Its number, as in `view.forwards.windows`.
        gpus: Whole GPUs.
        price: Dollars per GPU-hour.
        pool: The GPU type.
        expires_in: Ticks that it rests for; by default until the window opens.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, window: Any, gpus: Any, price: Any, pool: Any = None, expires_in: Any = None) -> None:
        self.window: Final = _whole("window", window, 0)
        self.gpus: Final = _whole_gpus(gpus)
        self.price: Final = _number("price", price)
        self.pool: Final = _text_or_none("pool", pool)
        self.expires_in: Final = None if expires_in is None else _whole("expires_in", expires_in, 1)


class sell_forward(MarketOrder):
    """Likewise, to sell GPUs that you have bought for that window.

    Args:
        window: Its number, as in `view.forwards.windows`.
        gpus: Whole GPUs.
        price: Dollars per GPU-hour.
        pool: The GPU type.
        expires_in: Ticks that it rests for; by default until the window opens.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, window: Any, gpus: Any, price: Any, pool: Any = None, expires_in: Any = None) -> None:
        self.window: Final = _whole("window", window, 0)
        self.gpus: Final = _whole_gpus(gpus)
        self.price: Final = _number("price", price)
        self.pool: Final = _text_or_none("pool", pool)
        self.expires_in: Final = None if expires_in is None else _whole("expires_in", expires_in, 1)


class cancel_forward(MarketOrder):
    """Withdraw what is left of one of your resting orders, by its id, or of all of them.

    Args:
        id: As in `view.forwards.resting`; by default all.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, id: Any = None) -> None:
        self.id: Final = None if id is None else _whole("id", id, 0)


class buy_block(MarketOrder):
    """Buy whole wholesale nodes at the block price, for a block's length from a future window.

    Args:
        window: The number of its first window.
        nodes: How many blocks.
        pool: The GPU type.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, window: Any, nodes: Any = 1, pool: Any = None) -> None:
        self.window: Final = _whole("window", window, 0)
        self.nodes: Final = _whole("nodes", nodes, 1)
        self.pool: Final = _text_or_none("pool", pool)


@mypyc_attr(acyclic=True)
class rent_cloud(MarketOrder):
    """For this tick, run a job outside if it gets no GPUs here, or top your service up to `replicas` there.

    Args:
        job: The name of a ready job.
        replicas: The number that the service should have in all.
        interruptible: Cheaper GPUs that can be taken back.
        pool: The GPU type.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, job: Any = None, replicas: Any = 0, interruptible: Any = False, pool: Any = None) -> None:
        self.job: Final = _text_or_none("job", job)
        self.replicas: Final = _whole("replicas", replicas, 0)
        self.interruptible: Final = bool(_flag("interruptible", interruptible))
        self.pool: Final = _text_or_none("pool", pool)


class schedule_job(Order):
    """Run a job on untagged GPUs, ahead of the seat's scheduling rule.

    Args:
        job: The name of a ready job.
        pool: The GPU type.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, job: Any, pool: Any = None) -> None:
        self.job: Final = _text("job", job)
        self.pool: Final = _text_or_none("pool", pool)


@mypyc_attr(acyclic=True)
class delay_job(Order):
    """Keep a job from running in this tick.

    Args:
        job: The name of a ready job.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, job: Any) -> None:
        self.job: Final = _text("job", job)


class configure_service(Order):
    """Change serving settings; those left out stay. `replicas` caps how many held GPUs the service takes.

    Args:
        batch_cap: Requests in a batch, from 1 to 512.
        kv_budget_fraction: The share of the KV cache to use, from 0.1 to 1.
        speculation_depth: Draft tokens, from 0 to 8.
        quantization_tier: "FP16", "INT8" or "INT4".
        prefill_decode_split: Run the two on separate replicas.
        priority_routing: Serve priority requests first.
        replicas: The most to run.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(
        self,
        batch_cap: Any = None,
        kv_budget_fraction: Any = None,
        speculation_depth: Any = None,
        quantization_tier: Any = None,
        prefill_decode_split: Any = None,
        priority_routing: Any = None,
        replicas: Any = None,
    ) -> None:
        self.batch_cap: Final = None if batch_cap is None else _whole("batch_cap", batch_cap, 1, 512)
        self.kv_budget_fraction: Final = (
            None if kv_budget_fraction is None else _number("kv_budget_fraction", kv_budget_fraction, 0.1, 1.0)
        )
        self.speculation_depth: Final = (
            None if speculation_depth is None else _whole("speculation_depth", speculation_depth, 0, 8)
        )
        self.quantization_tier: Final = (
            None if quantization_tier is None else _choice("quantization_tier", quantization_tier, QUANTIZATION_TIERS)
        )
        self.prefill_decode_split: Final = _flag("prefill_decode_split", prefill_decode_split)
        self.priority_routing: Final = _flag("priority_routing", priority_routing)
        self.replicas: Final = None if replicas is None else _whole("replicas", replicas, 0)


class set_allowance(FinOpsOrder):
    """Set what a team may spend from now on.

    Args:
        team: A seat's name.
        dollars: What it may still spend.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, team: Any, dollars: Any) -> None:
        self.team: Final = _text("team", team)
        self.dollars: Final = _number("dollars", dollars, 0.0, 1e12)


class change_seats(FinOpsOrder):
    """Add seats to a tool, or cut them with a negative number.

    Args:
        tool: Its name.
        seats: The change in their number.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, tool: Any, seats: Any) -> None:
        self.tool: Final = _text("tool", tool)
        self.seats: Final = _whole("seats", seats, -(10**9))


class route_traffic(FinOpsOrder):
    """Move a share of one tier's traffic to another, from this tick on.

    Args:
        source: The tier that it leaves.
        target: The tier that it goes to.
        share: Of the source's traffic, from 0 to 1.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, source: Any, target: Any, share: Any = 1.0) -> None:
        self.source: Final = _text("source", source)
        self.target: Final = _text("target", target)
        self.share: Final = _number("share", share, 0.0, 1.0)


class cover_teams(FinOpsOrder):
    """Fill the teams' spot steps from held GPUs before the auction, charging back at most the spot price.

    Args:
        gpus: How many GPUs; a fraction of one will do.
        pool: The GPU type.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, gpus: Any, pool: Any = None) -> None:
        self.gpus: Final = _gpus(gpus)
        self.pool: Final = _text_or_none("pool", pool)


class maintain(OperatorOrder):
    """Pay to have failed nodes repaired by the next tick.

    Args:
        node: Its position; by default all.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, node: Any = None) -> None:
        self.node: Final = _node(node)


class allocate(OperatorOrder):
    """Set the power cap to low, normal or high, trading speed for energy and heat.

    Args:
        power: "low", "normal" or "high".
        node: Its position; by default all.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, power: Any, node: Any = None) -> None:
        self.power: Final = _choice("power", power, POWER_LEVELS)
        self.node: Final = _node(node)


class set_cooling(OperatorOrder):
    """Set cooling from 0 (least) to 3.

    Args:
        level: From 0 to 3.
        node: Its position; by default all.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, level: Any, node: Any = None) -> None:
        self.level: Final = _whole("level", level, 0, 3)
        self.node: Final = _node(node)


class migrate_load(OperatorOrder):
    """Move a node's jobs to wherever else each fits whole. Each pays a restart and loses no work.

    Args:
        node: Its position; by default all.
        spanning_only: Move only the gangs that span nodes.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, node: Any = None, spanning_only: Any = False) -> None:
        self.node: Final = _node(node)
        self.spanning_only: Final = bool(_flag("spanning_only", spanning_only))


class set_placement(OperatorOrder):
    """Choose the rule that places new work.

    Args:
        rule: One of PLACEMENT_RULES.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, rule: Any) -> None:
        self.rule: Final = _choice("placement rule", rule, PLACEMENT_RULES)


class set_reserve(HouseOrder):
    """Set the lowest spot price, from the next tick on. The term reserve is never below it.

    Args:
        price: Dollars per GPU-hour.
        pool: The GPU type; by default all, each at its `price_factor` times the price.

    Raises:
        InputError: If an argument is of the wrong type or out of range.
    """

    def __init__(self, price: Any, pool: Any = None) -> None:
        self.price: Final = _number("price", price)
        self.pool: Final = _text_or_none("pool", pool)


ORDER_KINDS: Final[dict[Any, str]] = {
    kind: kind.__name__
    for base in (MarketOrder, Order, FinOpsOrder, OperatorOrder, HouseOrder)
    for kind in base.__subclasses__()
    if not kind.__subclasses__()
}


def checked(orders: Any) -> list[Order]:
    """One order, several or None, as a new list. Raises for anything that is not an order of this module."""
    if orders is None:
        return []
    if isinstance(orders, Order):
        orders = [orders]
    elif not isinstance(orders, list) and not isinstance(orders, tuple):
        raise InputError(f"expected a list of orders, got {type(orders).__name__}")
    listed: list[Any] = list(orders)
    for order in listed:
        if type(order) is not bid_for_capacity and type(order) not in ORDER_KINDS:  # most are bids
            raise InputError(f"expected a list of orders, but it holds {order!r:.80}")
    return listed
