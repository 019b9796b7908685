"""The variations of a comparison's assumptions, which a verdict should survive."""

from dataclasses import dataclass

import numpy as np

from agents.cluster_study.twin.replaying import changed, with_sizes
from scenarios.job_plan import JobPlan
from scenarios.schema.scenario import Scenario
from scenarios.units import DAY_S, HOUR_S, WEEK_S

AS_ASSUMED = "as assumed"
VALUES = ("all equal", AS_ASSUMED, "twice the spread")


@dataclass(frozen=True)
class Variant:
    """One change to what a comparison assumes."""

    about: str = ""  # the assumption that it varies; empty if it asks another question
    grace_s: float | None = None
    value_power: float = 1.0  # each value per GPU-hour is raised to this, around the median
    budget_scale: float = 1.0
    lateness_scale: float = 1.0
    size_share: float = 1.0

    def applied(self, scenario: Scenario) -> Scenario:
        """The scenario with this variant's grace period, cost of lateness and size."""
        assumed = scenario.assumptions
        changes = {
            "grace_s": self.grace_s or assumed.grace_s,
            "late_half_life_s": assumed.late_half_life_s * self.lateness_scale,
        }
        graph = scenario.graph
        varied = changed(scenario, assumptions=assumed.model_copy(update=changes))
        vars(varied)["graph"] = graph
        return varied if self.size_share == 1 else with_sizes(varied, self.size_share)

    def revalue(self, plans: list[JobPlan]) -> None:
        """Widen or narrow the spread of the jobs' values, in place."""
        valued = [plan for plan in plans if self.value_power != 1 and plan.value and plan.duration_s]
        rates = np.array([plan.value / (plan.gpus * plan.duration_s) for plan in valued])
        for plan, factor in zip(valued, (rates / np.median(rates)) ** (self.value_power - 1) if valued else ()):
            plan.value *= float(factor)


GRACE, SPREAD = "the grace period", "how much values differ"
VARIANTS = {
    AS_ASSUMED: Variant(),
    "an hour's grace": Variant(GRACE, grace_s=HOUR_S),
    "a day's grace": Variant(GRACE, grace_s=DAY_S),
    "a week's grace": Variant(GRACE, grace_s=WEEK_S),
    "half the spread": Variant(SPREAD, value_power=0.5),
    VALUES[2]: Variant(SPREAD, value_power=2.0),
    "half the budgets": Variant("the budgets", budget_scale=0.5),
    "twice the budgets": Variant("the budgets", budget_scale=2.0),
    "lateness at a quarter of the cost": Variant("the cost of lateness", lateness_scale=4.0),
    "lateness at four times the cost": Variant("the cost of lateness", lateness_scale=0.25),
    VALUES[0]: Variant(value_power=0.0),
}
OTHER_SIZES = 0.75, 1.25


def variants_for(scenario: Scenario) -> dict[str, Variant]:
    """What the jobs themselves give is no assumption: its variations are left out, or shown without a say."""
    variants = dict(VARIANTS)
    gpus_today = sum(scenario.pools.values())
    for share in OTHER_SIZES:
        # It keeps whole nodes, and room for its largest gang, so it may not come to that share.
        gpus = sum(with_sizes(scenario, share).pools.values())
        if gpus != gpus_today:
            variants[f"{gpus:,} GPUs in place of {gpus_today:,}"] = Variant(size_share=share)
    if all(job.deadline_s is not None for job in scenario.jobs):
        variants = {name: variant for name, variant in variants.items() if variant.about != GRACE}
    if scenario.jobs and all(job.value is not None for job in scenario.jobs):
        variants |= {
            name: Variant(value_power=variant.value_power)
            for name, variant in variants.items()
            if variant.about == SPREAD
        }
    return variants
