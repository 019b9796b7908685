"""The cloud, as a fallback for what the auction does not give."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.views.market import View

BURSTS: Final[tuple[float, ...]] = (0.0, 0.3, 0.5, 0.8, 1.2)
THRIFTS: Final[tuple[float, ...]] = (0.0, 0.5, 0.8, 1.2, 1.8)
HEADS: Final[list[Head]] = [
    Head("burst", "Most paid on demand for a job that cannot wait, over its value", BURSTS, 2),
    Head("thrift", "Most paid for interruptible capacity, over the job's bid", THRIFTS, 2),
]


@mypyc_attr(serializable=True)
class Cloud(Part):
    """For a tenant. It gives no orders itself: the service's and the jobs' parts put the cloud behind their bids."""

    def __init__(self) -> None:
        super().__init__(HEADS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Note how much may be paid there."""
        draft.uses_cloud = True
        draft.burst = BURSTS[choices[0]]
        draft.thrift = THRIFTS[choices[1]]
        draft.backs_service = draft.burst > 0.0


@mypyc_attr(serializable=True)
class CloudBehindService(Part):
    """For a budget owner, whose service always has the cloud behind it. It has no heads."""

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Tell `Service` whether the cloud backs it."""
        draft.backs_service = True
