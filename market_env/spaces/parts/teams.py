"""A budget owner's teams, each with a slot and an allowance."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.finops import (
    top_up_allowances,
)
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, Head, log_ratio
from market_env.spaces.draft import Draft
from market_env.spaces.parts.organisation import finops_of
from market_env.views.market import View

TEAMS: Final = 2  # as many teams as an organisation can have
SLOT_FIELDS: Final = 6
CHANGES: Final[tuple[float, ...]] = (0.4, 0.65, 0.85, 1.0, 1.1, 1.25, 1.6)
UNCHANGED: Final = 3
LEAST_SHARE: Final = 0.01  # of the budget: a rise starts from at least this, so that a spent allowance can grow again
KEPT_SHARE: Final = 0.1  # of what remains, for the owner's own bills
HEADS: Final[list[Head]] = [
    Head(f"team_{slot}", "Multiplies its allowance, if `keep` is None", CHANGES, UNCHANGED) for slot in range(TEAMS)
]


@mypyc_attr(serializable=True)
class Teams(Part):
    """It gives way to the `keep` head of `Organisation`."""

    def __init__(self) -> None:
        super().__init__(HEADS, slots=TEAMS, slot_fields=SLOT_FIELDS)

    def observe(self, features: Features, view: View) -> None:
        """A slot for each team."""
        finops = finops_of(view)
        tenth = finops.budget / 10.0
        left = max(view.ticks_left, 1) / view.rules.ticks
        for slot, team in enumerate(finops.teams):
            features.enter("team", slot)
            features.put("present", "1 if a team is in this slot; all of it is 0 otherwise", 1.0)
            features.put("place", "Its position among the teams", float(slot))
            features.put("allowance", "Log of it, over a tenth of the budget", log_ratio(team.allowance, tenth))
            features.put("pace", "Likewise for it over the share of time left", log_ratio(team.allowance / left, tenth))
            features.put(
                "spend", "In the last tick, in hundredths of the budget", 10.0 * team.last_spend / max(tenth, 1e-6)
            )
            features.put(
                "gpus",
                "Held in the last tick, in quarters of the pool",
                4.0 * team.last_gpus / view.pools[0].total_gpus,
            )
        features.blank((TEAMS - len(finops.teams)) * SLOT_FIELDS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """New allowances, if any is to change."""
        finops = finops_of(view)
        if draft.allowances_set or all(choice == UNCHANGED for choice in choices[: len(finops.teams)]):
            return
        amounts: list[float] = []
        for team, choice in zip(finops.teams, choices):
            least = LEAST_SHARE * finops.budget if choice > UNCHANGED else 0.0
            amounts.append(max(team.allowance, least) * CHANGES[choice])
        draft.orders += top_up_allowances(view, finops, amounts, KEPT_SHARE * finops.remaining)
