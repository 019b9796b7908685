"""One player's money, GPUs and messages."""

from typing import final

from mypy_extensions import i64, mypyc_attr

from market_env.core.frozen import Frozen
from market_env.core.ledger import Account
from market_env.core.roles import role_named
from scenarios.schema.scenario import Seat as SeatSpec
from scenarios.schema.scenario import role_of
from scenarios.units import MILLI, micros


@final
@mypyc_attr(serializable=True, acyclic=True)
class Win:
    """GPUs that a seat holds for one of its jobs in this tick."""

    def __init__(self) -> None:
        self.job: i64 = 0  # its position in the episode
        self.rent = 0  # micro-dollars


@final
@mypyc_attr(serializable=True)
class Holding:
    """A seat's GPUs in one pool, in thousandths."""

    def __init__(self) -> None:
        self.term = 0  # leased for more than a tick, less what it has sublet
        self.held = 0  # in this tick: term and spot, less what it returned and sold
        self.leased = 0  # the part of that which its leases gave it, before it returned any
        self.forward = 0  # bought less sold, summed over the windows still to come
        self.cloud_milli_s = 0.0  # rented outside in this tick
        self.free: i64 = 0  # held and not in use right now
        self.untagged_spot = 0  # won in the last auction
        self.idle_milli_s = 0.0  # over this tick
        self.wins: list[Win] = []  # a table that each tick writes over
        self.win_count: i64 = 0  # how much of it is this tick's

    def add_win(self, job: i64, rent: int) -> None:
        """Tie some of its GPUs to that job."""
        if self.win_count == len(self.wins):
            self.wins.append(Win())
        win = self.wins[self.win_count]
        win.job = job
        win.rent = rent
        self.win_count += 1


@final
@mypyc_attr(serializable=True)
class Seat:
    """Owns a player's budget and commitments, in micro-dollars, and the messages for its next view."""

    def __init__(self, index: int, name: str, spec: SeatSpec, pools: int) -> None:
        self.index: i64 = index
        self.name = name
        self.role = role_of(name)
        self.has_bills = role_named(self.role).has_bills
        self.bids = role_named(self.role).bids
        self.account = Account(name)
        self.stake = micros(spec.budget)  # the budget it started with
        self.budget = self.stake  # a team's moves with its allowance
        self.committed = 0  # rent still due on its leases and forward contracts, and set aside for its resting orders
        self.leases = 0  # how many it holds
        self.resting = 0  # its orders in the forward book
        self.notice_s = float(spec.notice_s)
        self.swap_floor = float(spec.swap_floor)
        self.bankrupt = False
        self.teams: list[Seat] = []
        self.organisation = index  # the position of its owner, or its own
        self.holdings = [Holding() for _ in range(pools)]
        self.events: list[str] = []
        self.refusals: list[str] = []
        self.event_types: list[str] = []  # one for each event
        self.refusal_types: list[str] = []
        self.refused: list[Frozen] = []  # the order behind each refusal
        self.notes_fills = False  # only a record needs them
        self.fills: list[tuple[Frozen, float, float]] = []  # of the last tick: order, GPUs and price
        self.notes_job_dollars = False  # only learners need them
        self.job_dollars: list[tuple[str, int, int, int]] = []  # of the last tick: job, workflow, earned and paid
        self.inspecting = False
        self.parted_milli = 0  # of its GPUs that went to its teams, or were sublet, in this tick
        self.gpu_hours = 0.0  # held, over the episode
        self.bid_milli = 0  # in the last tick
        self.bid_price = 0.0
        self.eagerness = 1.5  # running mean of its bids over the price, 0 in ticks without one

    def available(self) -> int:
        """What it may still commit. Allowances are set aside for the teams."""
        left = self.budget - self.account.spent - self.committed
        for team in self.teams:
            left -= team.budget
        return 0 if self.bankrupt else max(left, 0)

    def statement(self) -> int:
        """Its gain so far. An owner's statement takes in its teams'."""
        total = self.account.balance
        for team in self.teams:
            total += team.account.balance
        return total

    def forget_last_tick(self) -> None:
        """Its messages, fills and jobs' dollars. The lists are replaced, so a record may keep the old ones."""
        if self.events:
            self.events = []
            self.event_types = []
        if self.refusals:
            self.refusals = []
            self.refusal_types = []
            self.refused = []
        if self.fills:
            self.fills = []
        if self.job_dollars:
            self.job_dollars = []

    def tell(self, kind: str, text: str) -> None:
        """The event appears in its next view."""
        self.event_types.append(kind)
        self.events.append(text)

    def fill(self, order: Frozen, milli: int, price: float) -> None:
        """That order of its own bought or sold so many GPUs."""
        if self.notes_fills:
            self.fills.append((order, milli / MILLI, price))

    def refuse(self, order: Frozen, kind: str, reason: str) -> None:
        """The reason appears in its next view."""
        self.refusal_types.append(kind)
        self.refused.append(order)
        self.refusals.append(f"{type(order).__name__}: {reason}")
