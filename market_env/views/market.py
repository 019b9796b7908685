"""What a seat sees. Views are snapshots; `Final` attributes are read-only and quick to build when compiled."""

from typing import Any, Final

from mypy_extensions import mypyc_attr

from market_env.core.frozen import Frozen
from market_env.views.ahead import AnnouncedView, CloudView, ForwardView, ShockView
from market_env.views.graph import live_graph
from market_env.views.roles import ClusterView, FinOpsView, ServiceView
from scenarios.errors import InputError, unknown
from scenarios.units import HOUR_S


@mypyc_attr(acyclic=True)
class PoolView(Frozen):
    """One GPU type. Prices are dollars per GPU-hour, from the last auction."""

    def __init__(
        self,
        name: str,
        total_gpus: float,
        free_gpus: float,
        term_gpus: float,
        owned_gpus: float,
        idle_gpus: float,
        price: float,
        term_price: float,
        reserve: float,
        term_reserve: float,
        recent_prices: tuple[float, ...],
        unsold_gpus: float = 0.0,
        quota_gpus: float = 0.0,
        present_gpus: float = 0.0,
        block_gpus: int = 0,
    ) -> None:
        self.name: Final = name
        self.total_gpus: Final = total_gpus  # failed ones included
        self.free_gpus: Final = free_gpus  # healthy and under no term lease
        self.term_gpus: Final = term_gpus  # what the term auction can sell now
        self.owned_gpus: Final = owned_gpus  # held by this seat under term leases
        self.idle_gpus: Final = idle_gpus  # held by this seat and unused in the last tick
        self.price: Final = price  # dollars per GPU-hour
        self.term_price: Final = term_price  # of the last term auction
        self.reserve: Final = reserve  # the lowest spot bid in this tick
        self.term_reserve: Final = term_reserve  # the lowest term bid in this tick
        self.recent_prices: Final = recent_prices  # up to 8, oldest first
        self.unsold_gpus: Final = unsold_gpus  # that nobody held in the last tick
        self.quota_gpus: Final = quota_gpus  # this seat's share, which counts only without prices
        self.present_gpus: Final = present_gpus  # healthy, and not of a block that nobody has bought
        self.block_gpus: Final = block_gpus  # in one wholesale block, or 0 if it has none


@mypyc_attr(acyclic=True)
class JobView(Frozen):
    """One of the seat's own unfinished jobs."""

    def __init__(
        self,
        name: str,
        kind: str,
        status: str,
        ready: bool,
        gpus: float,
        remaining_s: float,
        deadline_in_s: float,
        slack_s: float,
        value: float,
        value_per_gpu_hour: float,
        unsaved_s: float,
        priority: int,
        delays: int,
        pool: str,
        speeds: tuple[float, ...],
        depends_on: tuple[str, ...],
        cloud_pool: str = "",
        interruptible: bool = False,
        workflow: int = 0,
    ) -> None:
        self.name: Final = name
        self.kind: Final = kind  # compute, deploy or batch_inference
        self.status = status  # pending, running or paused
        self.ready = ready  # its parents have completed
        self.gpus: Final = gpus
        self.remaining_s = remaining_s  # work left, at speed 1
        self.deadline_in_s = deadline_in_s  # seconds from now
        self.slack_s = slack_s  # how long it can wait before a deadline that depends on it is lost
        self.value: Final = value  # dollars on completion
        self.value_per_gpu_hour = value_per_gpu_hour  # of the work that it and its descendants can still earn from
        self.unsaved_s = unsaved_s  # work that preemption would lose
        self.priority: Final = priority  # higher goes first under the `priority` rule
        self.delays = delays  # ticks that it was ready and did not run
        self.pool = pool  # where it is running, or empty
        self.speeds: Final = speeds  # by pool; 0 where it cannot run
        self.depends_on: Final = depends_on  # its parents' names
        self.cloud_pool = cloud_pool  # the GPU type that it is running on outside, or empty
        self.interruptible = interruptible  # there
        self.workflow: Final = workflow  # jobs that are joined by edges share this number


@mypyc_attr(acyclic=True)
class LeaseView(Frozen):
    """A term lease that the seat has bought, or sold on."""

    def __init__(self, pool: str, gpus: float, price: float, ticks_left: int, sold: bool) -> None:
        self.pool: Final = pool
        self.gpus: Final = gpus
        self.price: Final = price  # dollars per GPU-hour
        self.ticks_left: Final = ticks_left
        self.sold: Final = sold  # this seat is the landlord


@mypyc_attr(acyclic=True)
class OfferView(Frozen):
    """GPUs that a holder will sublet."""

    def __init__(self, id: int, seller: str, pool: str, gpus: float, price: float, ticks: int, expires_in: int) -> None:
        self.id: Final = id
        self.seller: Final = seller
        self.pool: Final = pool
        self.gpus: Final = gpus
        self.price: Final = price  # dollars per GPU-hour
        self.ticks: Final = ticks  # for which a buyer would hold them
        self.expires_in: Final = expires_in  # ticks in which it can still be accepted


@mypyc_attr(acyclic=True)
class RivalView(Frozen):
    """What everyone can tell about a seat."""

    def __init__(
        self, name: str, role: str, behaviour: str, pressure: str, last_bid_gpus: float, last_bid_price: float
    ) -> None:
        self.name: Final = name
        self.role: Final = role
        self.behaviour: Final = behaviour  # aggressive, steady or opportunistic
        self.pressure: Final = pressure  # low, medium or high
        self.last_bid_gpus: Final = last_bid_gpus  # in the last tick
        self.last_bid_price: Final = last_bid_price  # mean over those GPUs


@mypyc_attr(acyclic=True)
class DemandView(Frozen):
    """One step of the last spot auction's demand curve."""

    def __init__(self, pool: str, gpus: float, price: float) -> None:
        self.pool: Final = pool
        self.gpus: Final = gpus
        self.price: Final = price  # dollars per GPU-hour


class Rules(Frozen):
    """What stays fixed through an episode."""

    def __init__(
        self,
        ticks: int,
        tick_s: float,
        mechanism: str,
        acts_as: str,
        priced: bool,
        miss_penalty: float,
        restart_s: float,
        term_max_ticks: int,
        inspection_fee: float,
        starting_budget: float,
        bid_sets_payment: bool = False,
        preempts: bool = True,
        spaces: str = "flat",
        scenario: str = "",
    ) -> None:
        self.ticks: Final = ticks  # in the episode
        self.tick_s: Final = tick_s
        self.mechanism: Final = mechanism  # its name, for people; go by its traits
        self.acts_as: Final = acts_as  # the bundled mechanism that it clears just like, or empty
        self.priced: Final = priced  # false where GPUs are shared without prices
        self.miss_penalty: Final = miss_penalty  # share of a missed job's value
        self.restart_s: Final = restart_s  # to resume a preempted job
        self.term_max_ticks: Final = term_max_ticks  # the longest lease
        self.inspection_fee: Final = inspection_fee  # dollars
        self.starting_budget: Final = starting_budget  # dollars
        self.bid_sets_payment: Final = bid_sets_payment  # a winner that bids more pays more
        self.preempts: Final = preempts  # running work can lose its GPUs to a rival
        self.spaces: Final = spaces  # the scenario's observations and actions
        self.scenario: Final = scenario  # its name


@mypyc_attr(acyclic=True)
class View(Frozen):
    """Everything that a seat may know when it acts. Money is in dollars."""

    def __init__(
        self,
        seat: str,
        role: str,
        tick: int,
        ticks_left: int,
        rules: Rules,
        budget: float,
        spent: float,
        bankrupt: bool,
        pools: tuple[PoolView, ...],
        jobs: tuple[JobView, ...],
        leases: tuple[LeaseView, ...],
        offers: tuple[OfferView, ...],
        seats: tuple[RivalView, ...],
        events: tuple[str, ...],
        refusals: tuple[str, ...],
        demand_curve: tuple[DemandView, ...],
        service: ServiceView | None,
        finops: FinOpsView | None,
        cluster: ClusterView | None,
        forwards: ForwardView | None = None,
        cloud: CloudView | None = None,
        shocks: tuple[ShockView, ...] = (),
        announced: tuple[AnnouncedView, ...] = (),
        event_types: tuple[str, ...] = (),
        refusal_types: tuple[str, ...] = (),
        memo: dict[str, Any] | None = None,
    ) -> None:
        self.seat: Final = seat
        self.role: Final = role
        self.tick: Final = tick
        self.ticks_left: Final = ticks_left  # this one included
        self.rules: Final = rules
        self.budget: Final = budget  # neither spent nor committed
        self.spent: Final = spent  # net of resale
        self.bankrupt: Final = bankrupt
        self.pools: Final = pools
        self.jobs: Final = jobs  # its own, arrived and unfinished
        self.leases: Final = leases
        self.offers: Final = offers  # open to any bidder
        self.seats: Final = seats  # this one included
        self.events: Final = events  # from the last tick
        self.refusals: Final = refusals  # the last tick's orders that could not be met, and why
        self.demand_curve: Final = demand_curve  # after inspect_market
        self.service: Final = service  # if it hosts a model
        self.finops: Final = finops  # for a budget owner
        self.cluster: Final = cluster  # for the operator
        self.forwards: Final = forwards  # if there is a forward book
        self.cloud: Final = cloud  # if there is a cloud
        self.shocks: Final = shocks  # current and coming, as far as the seat has notice or has just inspected
        self.announced: Final = announced  # as far as the seat has notice
        self.event_types: Final = event_types  # one for each event, such as job_missed or node_failed
        self.refusal_types: Final = refusal_types  # likewise, such as over_budget or unknown_name
        self._memo: Final = memo

    def fields(self) -> dict[str, Any]:
        """By name, in the constructor's order."""
        fields = super().fields()
        del fields["_memo"]
        return fields

    def memo(self) -> dict[str, Any]:
        """Where the bundled steps keep what other seats would work out too. A strategy of yours gets an empty one."""
        return {} if self._memo is None else self._memo

    @property
    def rivals(self) -> tuple[RivalView, ...]:
        """Every seat but this one."""
        return tuple([seat for seat in self.seats if seat.name != self.seat])

    @property
    def hour(self) -> float:
        """The time of day, from 0 to 24."""
        return self.tick * self.rules.tick_s / HOUR_S % 24.0

    @property
    def tick_hours(self) -> float:
        """Multiplies a price and a number of GPUs to give a tick's rent."""
        return self.rules.tick_s / HOUR_S

    def pool(self, name: str | None = None) -> PoolView:
        """A pool by name, or the first."""
        for pool in self.pools:
            if name is None or pool.name == name:
                return pool
        raise InputError(unknown("pool", name, [pool.name for pool in self.pools]))

    def job_graph(self) -> Any:
        """Its unfinished jobs as a networkx DiGraph. Nodes have a job's fields, and `critical`: see `live_graph`."""
        return live_graph([(self.seat, self.jobs)])

    def __str__(self) -> str:
        lines = [f"{self.seat}, tick {self.tick} ({self.ticks_left} left), budget ${self.budget:,.2f}"]
        for pool in self.pools:
            lines.append(
                f"{pool.name}: ${pool.price:.2f} per GPU-hour; {pool.total_gpus:g} GPUs, "
                f"{pool.free_gpus:g} for sale, {pool.owned_gpus:g} owned"
            )
        for job in self.jobs:
            lines.append(
                f"  {job.name:<12} {job.status if job.ready else 'blocked':<8} {job.gpus:>3g} GPUs, "
                f"{job.remaining_s / self.rules.tick_s:.1f} ticks of work, "
                f"{job.slack_s / self.rules.tick_s:.1f} of slack, ${job.value_per_gpu_hour:.2f} per GPU-hour"
            )
        parts: list[object] = [*self.leases, *self.offers, self.service, self.finops, self.cluster]
        parts += [self.cloud, *self.shocks]
        lines += [f"  {part!r}" for part in parts if part is not None]
        lines += [f"  event: {event}" for event in self.events]
        return "\n".join(lines + [f"  refused: {reason}" for reason in self.refusals])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
