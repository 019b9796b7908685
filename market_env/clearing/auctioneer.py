"""Runs one pool's mechanism, and holds it to the rules."""

from typing import Any

from mypy_extensions import mypyc_attr

from market_env.clearing.resolving import ResolvedMechanism
from market_env.market.auction import Award, Step, Supply, check_awards
from market_env.schedulers.schedulers import Fifo, node_kinds
from scenarios.errors import InputError
from scenarios.schema.scenario import Scenario


@mypyc_attr(serializable=True)
class Auctioneer:
    """Owns one pool's copy of the mechanism. The traits are copied here, since every tick reads them."""

    def __init__(self, resolved: ResolvedMechanism, scenario: Scenario, pool: str) -> None:
        clearer = resolved.make(scenario.market.params, scenario.site)
        self.mechanism: Any = clearer.made
        if isinstance(clearer.made, Fifo):
            clearer.made.kinds = node_kinds(scenario, pool)
        self.clearer: Any = clearer
        if resolved.source == "" and hasattr(clearer.made, "clear"):  # there is no file to blame, so save a call
            self.clearer = clearer.made
        self.priced = resolved.traits.priced
        self.bid_sets_payment = resolved.traits.bid_sets_payment
        self.preempts = resolved.traits.preempts
        self.queues = resolved.traits.queues
        self.one_price = resolved.traits.one_price

    def nodes_given_to(self, job: int) -> list[tuple[int, int]]:
        """Where a bundled scheduler has started that job: positions in the pool, and the thousandths on each."""
        mechanism = self.mechanism
        if isinstance(mechanism, Fifo) and mechanism.queue is not None and job in mechanism.queue.running:
            entry = mechanism.queue.running[job]
            if sum(entry.parts) == entry.milli:
                return list(zip(entry.nodes, entry.parts))
        return []

    def run(self, steps: list[Step], supply: Supply) -> list[Award]:
        """The checked awards. The mechanism is not asked when there is nothing to decide, unless it queues."""
        keeps_a_queue = self.queues and supply.auction == "spot"
        if not keeps_a_queue and (not steps or supply.milli_gpus == 0):
            return []
        returned = self.clearer.clear(list(steps), supply)
        if not isinstance(returned, list) and not isinstance(returned, tuple):
            raise InputError(f"the mechanism returned {returned!r:.80}, and not a list of awards")
        awards: list[Award] = []
        for award in returned:
            if not isinstance(award, Award):
                raise InputError(f"the mechanism returned {award!r:.80}, which is not an Award")
            awards.append(award)
        check_awards(awards, steps, supply)
        return awards
