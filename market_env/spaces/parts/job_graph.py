"""A tenant's jobs as a graph, with a bid for each one that is ready."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.spaces.assembling import Part
from market_env.spaces.declaring import EDGE_STEP, Features, Head, flag
from market_env.spaces.draft import Draft
from market_env.spaces.parts.job_slots import (
    ADJUSTMENTS,
    SLOT_FIELDS,
    UNADJUSTED,
    bid_by_slot,
    encode_backlog,
    encode_job,
    slotted_jobs,
)
from market_env.views.market import JobView, View

GRAPH_SLOTS: Final = 32
EDGES: Final = 48
NODE_FIELDS: Final[int] = SLOT_FIELDS + 1
NODE_HEADS: Final[list[Head]] = [
    Head(f"job_{slot}", "Multiplies that job's bid", ADJUSTMENTS, UNADJUSTED, f"job_{slot}.ready")
    for slot in range(GRAPH_SLOTS)
]


@mypyc_attr(serializable=True)
class JobGraph(Part):
    """It takes the place of `JobSlots`."""

    def __init__(self) -> None:
        super().__init__(NODE_HEADS, slots=GRAPH_SLOTS, slot_fields=NODE_FIELDS, edges=EDGES)

    def observe(self, features: Features, view: View) -> None:
        """The backlog, then the edges, then the nodes."""
        live = slotted_jobs(view)
        encode_backlog(features, view, live)
        jobs = graph_jobs(view, live)
        slots = {job.name: slot for slot, job in enumerate(jobs)}
        edges = [(slots[parent], slot) for slot, job in enumerate(jobs) for parent in job.depends_on if parent in slots]
        for index in range(EDGES):
            parent_slot, child_slot = edges[index] if index < len(edges) else (-1, -1)
            features.enter("edge", index)
            features.put("parent", "A quarter of (its slot + 1); 0 pads", (parent_slot + 1) * EDGE_STEP)
            features.put("child", "Likewise for the job that waits for it", (child_slot + 1) * EDGE_STEP)
        for slot, job in enumerate(jobs):
            features.enter("job", slot)
            encode_job(features, view, job)
            features.put("ready", "1 if it can be bid for; this masks its head", flag(job.ready))
        features.blank((GRAPH_SLOTS - len(jobs)) * NODE_FIELDS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """A bid for each ready job."""
        bid_by_slot(view, choices, draft)


def graph_jobs(view: View, live: list[JobView]) -> list[JobView]:
    """The live jobs, most valuable first, and then those that wait for them, as far as there are slots."""
    jobs = live[:GRAPH_SLOTS]
    shown = {job.name for job in jobs}
    for job in view.jobs:  # parents come before their children
        if (
            len(jobs) < GRAPH_SLOTS
            and not job.ready
            and job.value_per_gpu_hour > 0.0
            and not shown.isdisjoint(job.depends_on)
        ):
            jobs.append(job)
            shown.add(job.name)
    return jobs
