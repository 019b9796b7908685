"""Today's batch schedulers, as mechanisms. They ignore prices, and take their policy from the scenario's `site`."""

from typing import ClassVar

from market_env.market.auction import Award, Mechanism, Step, Supply, at_price, fit, running_first
from market_env.schedulers.node_map import Entry, NodeKinds
from market_env.schedulers.queue import Queue
from scenarios.schema.scenario import Scenario
from scenarios.schema.site import Site


def in_outage(site: Site, now_s: float) -> bool:
    """No job starts in one."""
    return any(start_s <= now_s < end_s for start_s, end_s in site.outages)


def node_kinds(scenario: Scenario, pool: str) -> NodeKinds:
    """Which jobs each of a pool's nodes takes."""
    return [(group.gres, group.partitions) for group in scenario.nodes if group.gpu == pool for _ in range(group.count)]


class Fifo(Mechanism):
    """First come, first served. A job that does not fit holds up all those behind it."""

    priced: ClassVar[bool] = False
    preempts: ClassVar[bool] = False
    queues: ClassVar[bool] = True

    def __init__(self) -> None:
        self.site = Site()
        self.kinds: NodeKinds = []  # of its pool's nodes
        self.queue: Queue | None = None

    def __getstate__(self) -> dict[str, object]:
        return {"site": self.site, "kinds": self.kinds, "queue": self.queue}

    def __setstate__(self, state: dict[str, object]) -> None:  # mypyc wants it beside __getstate__
        for name, value in state.items():
            setattr(self, name, value)

    def new_queue(self, node_sizes: list[int]) -> Queue:
        """With this scheduler's rules."""
        return Queue(self.site, node_sizes, backfills=False, prioritises=False, kinds=self.kinds)

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        """Untagged steps, such as a service's, keep what they had, and otherwise get what the jobs leave."""
        if self.queue is None:
            self.queue = self.new_queue(list(supply.node_sizes or (supply.milli_gpus,)))
        queue = self.queue
        queue.advance(supply.now_s)
        self._follow(queue, steps, supply)
        if not in_outage(self.site, supply.now_s):
            queue.schedule()
        filled = [0] * len(steps)
        room = supply.milli_gpus
        for index in running_first(steps, sorted(range(len(steps)), key=lambda at: steps[at].job is None)):
            job = steps[index].job
            if job is None or job.id in queue.running:
                filled[index] = fit(steps[index], 0, room)
                room -= filled[index]
        return at_price(filled, 0.0)

    def _follow(self, queue: Queue, steps: list[Step], supply: Supply) -> None:
        """Bring the queue into line with the steps: jobs come, end, are withdrawn or are lost to failures."""
        tagged = {step.job.id: step for step in steps if step.job is not None}
        for entry in list(queue.running.values()):
            if entry.id not in tagged or not tagged[entry.id].running:
                queue.finish(entry)
        queue.waiting = [entry for entry in queue.waiting if entry.id in tagged]
        known = {entry.id for entry in queue.waiting}
        for id, step in tagged.items():
            if step.job is not None and id not in known and id not in queue.running:
                queue.submit(Entry(step.job, step.milli_gpus, supply.now_s - step.age_s))


class Backfill(Fifo):
    """First come, first served, but a later job may start if by its time limit it will not delay the first."""

    def new_queue(self, node_sizes: list[int]) -> Queue:
        """An empty queue that backfills."""
        return Queue(self.site, node_sizes, backfills=True, prioritises=False, kinds=self.kinds)


class Multifactor(Fifo):
    """Backfill in order of priority: Fair Tree rank, age, class of service and size."""

    def new_queue(self, node_sizes: list[int]) -> Queue:
        """With priorities, and backfill if the site has it."""
        return Queue(self.site, node_sizes, backfills=self.site.backfills, prioritises=True, kinds=self.kinds)
