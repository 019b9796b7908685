"""Cost against compliance, for the options of a serving plan."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from market_env.plots.style import figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def cost_against_compliance(curves: Mapping[str, Mapping[float, float]], share: float) -> "Figure":
    """Each curve maps dollars an hour to the share of requests within the targets."""
    with figure(1) as (picture, (panel,)):
        for label, points in curves.items():
            panel.plot(sorted(points), [100 * points[cost] for cost in sorted(points)], "o-", label=label)
        panel.axhline(100 * share, color="grey", ls=":", label="target")
        panel.set(xlabel="dollars an hour", ylabel="requests within the targets (%)", xlim=0)
        panel.set_title("What more replicas buy, at request level")
        panel.legend()
    return picture
