"""What a seat sees: the market, and the parts that only some roles have."""

from market_env.views.ahead import AnnouncedView, CloudView, ForwardView, RestingView, ShockView, WindowView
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
    "AnnouncedView",
    "CloudView",
    "ClusterView",
    "DemandView",
    "FinOpsView",
    "ForwardView",
    "JobView",
    "LeaseView",
    "NodeView",
    "OfferView",
    "PoolView",
    "RestingView",
    "RivalView",
    "Rules",
    "ServiceView",
    "SettingsView",
    "ShockView",
    "TeamView",
    "TierView",
    "ToolView",
    "View",
    "WindowView",
]
