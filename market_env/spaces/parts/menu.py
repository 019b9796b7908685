"""A few dials as one `Discrete` action, for methods such as DQN that take nothing else."""

from itertools import product

from mypy_extensions import mypyc_attr

from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Head
from market_env.spaces.dials import SlotPart
from market_env.spaces.draft import Draft
from market_env.views.market import View


@mypyc_attr(serializable=True)
class Menu(Part):
    """Every combination of some values of a part's first dials. Its other dials stay at 0."""

    def __init__(self, part: SlotPart, values: list[list[float]]) -> None:
        self.part = part
        rest = [0.0] * (len(part.dials) - len(values))
        self.actions: list[list[float]] = [[*combination, *rest] for combination in product(*values)]
        names = ", ".join([dial.name for dial in part.dials[: len(values)]])
        choices = tuple([tuple(action[: len(values)]) for action in self.actions])
        default = self.actions.index([0.0] * len(part.dials))
        super().__init__([Head("menu", f"Values for the dials {names} of `compact`", choices, default, alone=True)])

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """As the part would for those values."""
        self.part.decide_values(draft, self.actions[choices[0]])
