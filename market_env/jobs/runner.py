"""Jobs on nodes: starting, stopping and migrating them, and booking their progress."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.cluster.cluster import Cluster
from market_env.cluster.node import Node, Slot
from market_env.core.sorting import descending
from market_env.jobs.book import JobBook
from market_env.jobs.job import NO_SLOTS, RUNNING, Job


@final
@mypyc_attr(serializable=True)
class Runner:
    """Owns which jobs are on which nodes."""

    def __init__(self, book: JobBook, cluster: Cluster, span_speed: float, keep_runs: bool) -> None:
        self.book = book
        self.cluster = cluster
        self.span_speed = span_speed
        self._started: list[Job] = []  # in order; a job that has left stays here until `running` is next asked
        self._some_have_left = False
        self.tick_start_s = 0.0
        self.tick_end_s = 0.0
        self.may_migrate = False  # only as a tick opens, before finishing times are fixed
        self.keep_runs = keep_runs
        self.runs: list[tuple[str, int, int, float, float]] = []  # job, pool, first node, from, to
        self.placements: list[tuple[str, int, int, float, float]] = []  # job, node, thousandths, from, to

    def running(self) -> list[Job]:
        """The jobs on the nodes, in the order that they started. They can be removed while you go through them."""
        if self._some_have_left:
            self._some_have_left = False
            started = self._started
            self._started = []
            for position, job in enumerate(started):
                if job.run_position == position:
                    self._add(job)
        return self._started

    def _add(self, job: Job) -> None:
        job.run_position = len(self._started)
        self._started.append(job)

    def spans(self, job: Job) -> bool:
        """Whether a running gang is on more nodes than it needs."""
        return self.cluster.placers[job.pool].spans(job.demand, job.slots)

    def set_speed(self, job: Job) -> None:
        """From its nodes' heat and power, and whether it spans them."""
        job.node_speed = self.cluster.placers[job.pool].speed(job.demand, job.slots, self.span_speed)

    def start(self, job: Job, pool: i64, now_s: float, given: list[tuple[int, int]] | None = None) -> bool:
        """Whether the nodes had room. `given` is where a scheduler wants it. A job that resumes pays a restart."""
        cluster = self.cluster
        slots = cluster.placers[pool].as_given(job.demand, given) if given else NO_SLOTS
        if not slots:
            slots = cluster.placers[pool].place(job.demand, cluster.rule)
        if not slots and cluster.rule == "compact" and self.may_migrate and self._make_room(job, pool):
            slots = cluster.placers[pool].place(job.demand, cluster.rule)
        if not slots:
            return False
        if job.cloud_pool >= 0:
            job.stop(self.book.checkpoint_s, "came back from the cloud")
        job.status = RUNNING
        job.pool = pool
        job.begin_run(now_s, pool, self.book.restart_s)
        self._add(job)
        self._occupy(job, slots, now_s)
        return True

    def _occupy(self, job: Job, slots: list[Slot], now_s: float) -> None:
        job.slots = slots
        for slot in slots:
            slot.take(self.tick_end_s - now_s)
        self.set_speed(job)

    def _vacate(self, job: Job, now_s: float) -> None:
        for slot in job.slots:
            slot.release(self.tick_end_s - now_s)

    def advance(self, job: Job, now_s: float) -> None:
        """Book its progress up to now, and the operator's delivery with it."""
        seconds = now_s - job.since_s
        if self.keep_runs and seconds > 0.0:
            self.runs.append((job.name, job.pool, job.slots[0].node.index, job.since_s, now_s))
            for slot in job.slots:
                self.placements.append((job.name, slot.node.index, slot.demand.milli, job.since_s, now_s))
        self.cluster.deliver(job.pool, job.gpus, seconds, job.advance(now_s), job.node_speed)

    def remove(self, job: Job, now_s: float) -> None:
        """Take it off its nodes. The caller sets its status."""
        self._vacate(job, now_s)
        job.slots = NO_SLOTS
        job.pool = -1
        job.run_position = -1
        self._some_have_left = True

    def clear_missed(self) -> None:
        """Take off the nodes what the horizon has missed."""
        for job in self.running():
            if job.status != RUNNING:
                self.remove(job, self.tick_end_s)

    def preempt(self, job: Job, now_s: float, why: str) -> None:
        """Pause it at its last checkpoint. `why` completes the event that its seat sees."""
        self.remove(job, now_s)
        job.stop(self.book.checkpoint_s, why)

    def jobs_on(self, node: Node) -> list[Job]:
        """Those with any GPU on the node."""
        return [job for job in self.running() if any(slot.node is node for slot in job.slots)]

    def migrate_ordered(self) -> None:
        """Carry out the operator's migrations, moving each job at most once."""
        moved: set[int] = set()
        for (_, spanning_only), node in self.cluster.migrations.items():
            for job in self.jobs_on(node):
                if job.index not in moved and (self.spans(job) or not spanning_only):
                    before = job.slots
                    # A gang being gathered may end up on this very node.
                    if self._move(job, None if len(before) > 1 else node):
                        self._charge_migration(job)
                        moved.add(job.index)
        self.cluster.migrations.clear()

    def _move(self, job: Job, avoid: Node | None) -> bool:
        self._vacate(job, self.tick_start_s)
        slot = self.cluster.placers[job.pool].on_one_node(job.demand, "best_fit", avoid)
        self._occupy(job, job.slots if slot is None else [slot], self.tick_start_s)
        return slot is not None

    def _charge_migration(self, job: Job) -> None:
        if job.done_s > 0.0:
            job.saved_s, job.setup_s = job.done_s, self.book.restart_s
            self.cluster.undelivered_gpu_s += job.gpus * self.book.restart_s
            job.seat.tell("job_migrated", f"{job.name} was migrated")

    def _make_room(self, job: Job, pool: int) -> bool:
        """Move small jobs off the emptiest node that can then take this one. Moves nothing if none can."""
        nodes = [node for node in self.cluster.placers[pool].nodes if not node.failed and node.gpus >= job.demand.count]
        for position in descending(vec[float]([float(node.free_milli) for node in nodes])):
            node = nodes[position]
            moves: list[tuple[Job, list[Slot]]] = []
            others = self.jobs_on(node)
            for smallest in descending(vec[float]([float(-other.milli) for other in others])):
                other = others[smallest]
                before = other.slots
                if not node.fits(job.demand) and len(before) == 1 and self._move(other, node):
                    moves.append((other, before))
            if node.fits(job.demand):
                for other, _ in moves:
                    self._charge_migration(other)
                return True
            for other, before in reversed(moves):
                self._vacate(other, self.tick_start_s)
                self._occupy(other, before, self.tick_start_s)
        return False
