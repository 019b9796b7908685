"""What a tenant bids for each class of job."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.views.market import View

MULTIPLES: Final[tuple[float, ...]] = (0.0, 0.17, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
CLASS_HEADS: Final[list[Head]] = [
    Head("running", "Bid for running jobs, over their value per GPU-hour", MULTIPLES, 5),
    Head("urgent", "Likewise for waiting jobs with under 2 ticks of slack", MULTIPLES, 4),
    Head("other", "Likewise for the other ready jobs", MULTIPLES, 4),
]


@mypyc_attr(serializable=True)
class JobClasses(Part):
    """It gives no orders itself: `JobSlots` or `JobGraph` bids at these multiples."""

    def __init__(self) -> None:
        super().__init__(CLASS_HEADS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Note the three multiples."""
        draft.running_multiple = MULTIPLES[choices[0]]
        draft.urgent_multiple = MULTIPLES[choices[1]]
        draft.other_multiple = MULTIPLES[choices[2]]
