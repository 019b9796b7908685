"""What a mechanism is given and what it returns. Quantities are thousandths of a GPU."""

from typing import Any, ClassVar, Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.core.frozen import Frozen
from market_env.core.sorting import descending
from scenarios.errors import InputError
from scenarios.units import MILLI


@mypyc_attr(acyclic=True)
class Ticket(Frozen):
    """What a scheduler may know of a job. It is never told the run time."""

    def __init__(
        self,
        id: int,
        qos: str = "",
        time_limit_s: float = 0.0,
        user: str = "",
        account: str = "",
        partition: str = "",
        nodes: int = 0,
        gres: str = "",
        billing: float = -1.0,
        priority_points: float = 0.0,
    ) -> None:
        self.id: Final = id  # the same in every tick
        self.qos: Final = qos  # its class of service
        self.time_limit_s: Final = time_limit_s  # that its owner asked for; 0 means none
        self.user: Final = user
        self.account: Final = account
        self.partition: Final = partition
        self.nodes: Final = nodes  # that its GPUs are spread evenly over; 0 means as few as can hold them
        self.gres: Final = gres  # the type of GPU that it needs, by the site's own name
        self.billing: Final = billing  # the use that fair share counts; below 0 means its GPUs
        self.priority_points: Final = priority_points


@mypyc_attr(acyclic=True)
class Step(Frozen):
    """One step of a seat's bid.

    Args:
        seat: The bidder's position in the scenario.
        milli_gpus: Thousandths of a GPU.
        price: Dollars per GPU-hour.
        whole: All or nothing.
        running: It had these GPUs in the last tick.
        age_s: Seconds since its job became ready.
        job: What a scheduler may know of that job, or None.
    """

    def __init__(
        self,
        seat: int,
        milli_gpus: int,
        price: float,
        whole: bool = False,
        running: bool = False,
        age_s: float = 0.0,
        job: Ticket | None = None,
    ) -> None:
        self.seat: Final = seat  # its position in the scenario; a return's buy-back has one of its own, past the last
        self.milli_gpus: Final = milli_gpus
        self.price: Final = price  # dollars per GPU-hour
        self.whole: Final = whole  # all or nothing
        self.running: Final = running  # it had these GPUs in the last tick
        self.age_s: Final = age_s  # since its job became ready
        self.job: Final = job  # None for an untagged step


class Supply(Frozen):
    """What is for sale in one auction.

    Args:
        milli_gpus: Thousandths of a GPU.
        reserve: With `posted_price`, in dollars per GPU-hour.
        shares: Each seat's quota. They sum to 1.
        usage: Each seat's GPU-hours so far, fading with time.
        tick: With `now_s`, when it is held.
        pool: The GPU type.
        auction: "spot" or "term".
        node_room: With `node_sizes`, thousandths of a GPU on each node.
    """

    def __init__(
        self,
        milli_gpus: int,
        reserve: float = 0.0,
        posted_price: float = 0.0,
        shares: tuple[float, ...] = (),
        usage: tuple[float, ...] = (),
        tick: int = 0,
        now_s: float = 0.0,
        pool: str = "",
        auction: str = "spot",
        node_room: tuple[int, ...] = (),
        node_sizes: tuple[int, ...] = (),
    ) -> None:
        self.milli_gpus: Final = milli_gpus
        self.reserve: Final = reserve  # dollars per GPU-hour
        self.posted_price: Final = posted_price  # likewise
        self.shares: Final = shares  # each seat's quota in this pool; they sum to 1
        self.usage: Final = usage  # each seat's GPU-hours so far, fading with time
        self.tick: Final = tick
        self.now_s: Final = now_s  # when the tick starts
        self.pool: Final = pool  # the GPU type
        self.auction: Final = auction  # spot or term
        self.node_room: Final = node_room  # thousandths free on each of the pool's nodes; -1 while it is down
        self.node_sizes: Final = node_sizes  # thousandths on each

    def with_quantity(self, milli_gpus: int, more_seats: int = 0) -> "Supply":
        """The same auction with more, or less, for sale, and some more bidders that have no quota."""
        nothing = tuple([0.0] * more_seats)
        return Supply(
            milli_gpus=milli_gpus,
            reserve=self.reserve,
            posted_price=self.posted_price,
            shares=self.shares + nothing,
            usage=self.usage + nothing,
            tick=self.tick,
            now_s=self.now_s,
            pool=self.pool,
            auction=self.auction,
            node_room=self.node_room,
            node_sizes=self.node_sizes,
        )


@mypyc_attr(acyclic=True)
class Award(Frozen):
    """What one step wins.

    Args:
        step: Its position among the steps.
        milli_gpus: Thousandths of a GPU.
        price: Dollars per GPU-hour, from the reserve up to the step's own.
    """

    def __init__(self, step: int, milli_gpus: int, price: float) -> None:
        self.step: Final = step
        self.milli_gpus: Final = milli_gpus
        self.price: Final = price


@mypyc_attr(allow_interpreted_subclasses=True, serializable=True)
class Mechanism:
    """Clears one pool's auctions through one episode, and so may keep state. Subclass it, or write a class like it.

    Its constructor takes its `parameters` as keywords. The engine and the scripts go by its traits, never its name.
    """

    priced: ClassVar[bool] = True  # if not, GPUs are free and there are no term leases
    bid_sets_payment: ClassVar[bool] = False  # a winner that bids more pays more
    preempts: ClassVar[bool] = True  # running work can lose its GPUs to a rival
    queues: ClassVar[bool] = False  # GPUs go to the job that won them alone, and a seat cannot hand them on
    one_price: ClassVar[bool] = False  # the published price is the highest paid, and not the mean
    parameters: ClassVar[dict[str, tuple[float, float]]] = {}  # each one's lowest and highest value

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        """Decide who gets what.

        Args:
            steps: In lottery order, so a stable sort breaks ties fairly. All are at or above the reserve.
            supply: What is for sale.

        Returns:
            At most one award for each step, within the supply.
        """
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """Compiled, a copy would otherwise lose the state of a user's subclass."""
        return dict(getattr(self, "__dict__", {}))

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)


def check_awards(awards: list[Award], steps: list[Step], supply: Supply) -> None:
    """Hold a mechanism to the rules that the rest of the engine relies on."""
    seen = [False] * len(steps)
    total = 0
    for award in awards:
        if not 0 <= award.step < len(steps) or seen[award.step]:
            raise InputError(f"the mechanism returned {award}, whose step does not exist or is awarded twice")
        step = steps[award.step]
        seen[award.step] = True
        total += award.milli_gpus
        if not 0 < award.milli_gpus <= step.milli_gpus or (step.whole and award.milli_gpus < step.milli_gpus):
            raise InputError(f"the mechanism returned {award}, a quantity that {step} does not allow")
        if not 0.0 <= award.price <= step.price:
            raise InputError(f"the mechanism returned {award}, a price that {step} does not allow")
    if total > supply.milli_gpus:
        raise InputError(f"the mechanism awarded {total / MILLI:g} GPUs of {supply.milli_gpus / MILLI:g}")


def by_price(steps: list[Step]) -> list[int]:
    """Positions of the steps, highest price first, ties in the order given."""
    return [int(position) for position in descending(vec[float]([step.price for step in steps]))]


def running_first(steps: list[Step], order: list[int]) -> list[int]:
    """The same order, with the running steps moved to the front."""
    return [index for index in order if steps[index].running] + [index for index in order if not steps[index].running]


def fit(step: Step, already: int, room: int) -> int:
    """How much more of a step fits in the room."""
    wanted = step.milli_gpus - already
    if wanted <= room:
        return wanted
    return 0 if step.whole else room


def fill(steps: list[Step], order: list[int], room: int) -> list[int]:
    """Each step's quantity when they are served in order, skipping those that do not fit."""
    filled = [0] * len(steps)
    for index in order:
        taken = fit(steps[index], 0, room)
        filled[index] = taken
        room -= taken
    return filled


def at_price(filled: list[int], price: float) -> list[Award]:
    """Awards for the filled steps, all at one price."""
    return [Award(index, milli, price) for index, milli in enumerate(filled) if milli > 0]
