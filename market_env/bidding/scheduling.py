"""Steps that look at how a seat's own jobs fit together: which pool each takes, and which can wait for another."""

from typing import Final

from librt.vecs import vec

from market_env.bidding.outlook import Outlook
from market_env.bidding.workflows import HELD_BACK, NO_CLOUD, JobBid
from market_env.core.sorting import descending

MOVING_RISK: Final = 1.1  # multiplies the cost of the pool that a running job would move to
SLACK_SHARE_TO_STAY: Final = 0.9  # of its slack, that a job already on the slower pool may spend there


def choose_pool(bid: JobBid, outlook: Outlook, slack_share: float, saving: float, crowding: float) -> None:
    """Of two pools, take the slower if its work costs less and uses at most a share of the job's slack."""
    job = bid.job
    speed = job.speeds[1]
    if not 0.0 < speed < 1.0 or job.speeds[0] != 1.0 or job.cloud_pool:
        return
    longer_s = job.remaining_s * (1.0 / speed - 1.0)
    share = longer_s / max(bid.slack_s, 1.0)
    costs = [outlook.near[0], outlook.near[1] / speed * (saving + crowding * share)]
    if job.pool:
        moving_s = job.unsaved_s + outlook.view.rules.restart_s
        if bid.slack_s < moving_s:
            return
        costs[1 - bid.pool] *= MOVING_RISK + moving_s / max(job.remaining_s, 1.0)
        if bid.pool == 1:
            slack_share = max(slack_share, SLACK_SHARE_TO_STAY)
    bid.pool = 0
    if share <= slack_share and costs[1] < costs[0]:
        bid.pool = 1
        bid.slack_s -= longer_s


def _is_waiting(bid: JobBid) -> bool:
    return not bid.job.pool and not bid.job.cloud_pool and bid.cloud == NO_CLOUD


def hold_back_worthless(bids: list[JobBid]) -> None:
    """Keep the waiting jobs that are worth no bid from taking GPUs that come free."""
    for bid in bids:
        if bid.limit == 0.0 and _is_waiting(bid):
            bid.pool = HELD_BACK


def wait_for_hand_overs(bids: list[JobBid], outlook: Outlook, tick_share: float) -> None:
    """A waiting job does not bid if a job of its seat will end within a share of this tick, and leave it the GPUs."""
    view = outlook.view
    waiting = [bid for bid in bids if _is_waiting(bid)]
    waiting = [waiting[index] for index in descending(vec[float]([-bid.slack_s for bid in waiting]))]
    for bid in bids:
        job = bid.job
        if not job.pool or bid.price * job.speeds[bid.pool] < outlook.near[bid.pool]:
            continue
        ends_in_s = job.remaining_s / job.speeds[bid.pool]
        if ends_in_s > tick_share * view.rules.tick_s:
            continue
        free_gpus = job.gpus
        for child in view.jobs:
            if len(child.depends_on) == 1 and child.depends_on[0] == job.name and child.gpus <= free_gpus:
                free_gpus -= child.gpus
        for other in waiting:
            can_wait = other.slack_s > ends_in_s + view.rules.tick_s
            if other.pool == bid.pool and other.price and other.job.gpus <= free_gpus and can_wait:
                free_gpus -= other.job.gpus
                other.price = 0.0
