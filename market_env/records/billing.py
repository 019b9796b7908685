"""An episode's charges by team."""

from collections.abc import Iterable, Mapping
from typing import Any

from market_env.core.ledger import KINDS, SPOT

CLOUD_BILLS = ["cloud_on_demand", "cloud_interruptible"]
RENT = ["spot_rent", "term_rent", "resale", *CLOUD_BILLS]
SHOWBACK = (
    "seat",
    "label",
    "owner",
    "gpu_hours",
    "gpu_spend",
    "other_spend",
    "value",
    "penalties",
    "net",
    "cloud_spend",
)


def showback_rows(seats: Iterable[Mapping[str, Any]]) -> list[tuple[object, ...]]:
    """A row of SHOWBACK for each tenant and budget owner. Cloud spend is the part of GPU spend that went outside."""
    rows: list[tuple[object, ...]] = []
    for seat in seats:
        if seat["role"] in ("tenant", "finops"):
            rent, cloud, net = (sum(seat[kind] for kind in kinds) for kinds in (RENT, CLOUD_BILLS, KINDS))
            money = (
                -rent,
                rent - sum(seat[kind] for kind in KINDS[SPOT:]),
                seat["job_value"] + seat["request_value"],
                -seat["miss_penalty"],
            )
            rows.append((seat["seat"], seat["label"], seat["owner"], seat["gpu_hours"], *money, net, -cloud))
    return rows


def dollars_by_kind(seats: Iterable[Mapping[str, Any]], name: str) -> dict[str, float]:
    """A seat's reward in parts, largest gain first. An owner's takes in its teams'."""
    members = [seat for seat in seats if name in (seat["seat"], seat["owner"])]
    parts = {kind: round(sum(seat[kind] for seat in members), 6) for kind in KINDS}
    return {kind: parts[kind] for kind in sorted(parts, key=lambda kind: -parts[kind]) if parts[kind]}
