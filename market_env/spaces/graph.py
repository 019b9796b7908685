"""The tenant of the `graph` spaces, which sees its jobs as a graph and sets a bid for each."""

from typing import Final

from market_env.orders import Order
from market_env.spaces import tenant
from market_env.spaces.common import encode_market, encode_service, encode_time
from market_env.spaces.declaring import EDGE_STEP, Features, Head, flag
from market_env.views.market import JobView, View

SLOTS: Final = 32
EDGES: Final = 48
SLOT_FIELDS: Final[int] = tenant.SLOT_FIELDS + 1
HEADS: Final[list[Head]] = [
    *tenant.HEADS[: tenant.SLOTS_AT],
    *[
        Head(f"job_{slot}", "Multiplies that job's bid", tenant.ADJUSTMENTS, 7, f"job_{slot}.ready")
        for slot in range(SLOTS)
    ],
]


def graph_jobs(view: View, live: list[JobView]) -> list[JobView]:
    """The live jobs, most valuable first, and then those that wait for them, as far as there are slots."""
    jobs = live[:SLOTS]
    shown = {job.name for job in jobs}
    for job in view.jobs:  # parents come before their children
        if (
            len(jobs) < SLOTS
            and not job.ready
            and job.value_per_gpu_hour > 0.0
            and not shown.isdisjoint(job.depends_on)
        ):
            jobs.append(job)
            shown.add(job.name)
    return jobs


def encode(features: Features, view: View) -> None:
    """The flat tenant's common fields, then the edges, then the nodes."""
    encode_time(features, view)
    encode_market(features, view)
    encode_service(features, view)
    live = tenant.slotted_jobs(view)
    tenant.encode_backlog(features, view, live)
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
        tenant.encode_job(features, view, job)
        features.put("ready", "1 if it can be bid for; this masks its head", flag(job.ready))
    features.blank((SLOTS - len(jobs)) * SLOT_FIELDS)


def decode(view: View, action: list[int]) -> list[Order]:
    """As in the flat spaces. Live jobs past the last slot get their class's bid."""
    return tenant.decode_slots(view, action, SLOTS)
