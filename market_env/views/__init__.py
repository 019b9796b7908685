"""What a seat sees: the market, and the parts that only some roles have."""

from market_env.views.market import DemandView, JobView, LeaseView, OfferView, PoolView, RivalView, Rules, View
from market_env.views.roles import (
    ClusterView,
    FinOpsView,
    NodeView,
    ServiceView,
    SettingsView,
    TeamView,
    TierView,
    ToolView,
)

__all__ = [
    "ClusterView",
    "DemandView",
    "FinOpsView",
    "JobView",
    "LeaseView",
    "NodeView",
    "OfferView",
    "PoolView",
    "RivalView",
    "Rules",
    "ServiceView",
    "SettingsView",
    "TeamView",
    "TierView",
    "ToolView",
    "View",
]
