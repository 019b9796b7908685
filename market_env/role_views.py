"""A public path to `market_env.views.roles`."""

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

__all__ = ["ClusterView", "FinOpsView", "NodeView", "ServiceView", "SettingsView", "TeamView", "TierView", "ToolView"]
