"""An episode's charges by team, and as FOCUS 1.0 rows."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from market_env.core.ledger import KINDS, SPOT

if TYPE_CHECKING:
    import pandas as pd

    from scenarios.schema.scenario import Scenario

SPENDING = list(KINDS[SPOT:])
RENT = ["spot_rent", "term_rent", "resale"]
SHOWBACK = ("seat", "label", "owner", "gpu_hours", "gpu_spend", "other_spend", "value", "penalties", "net")
START = datetime(2025, 1, 1)  # an episode has no date of its own
SERVICES = dict.fromkeys(RENT, ("Compute", "GPU-Hours")) | {
    "api": ("AI and Machine Learning", "Requests"),
    "saas_seats": ("Business Applications", "Seat-Weeks"),
    "overhead": ("Management and Governance", "Weeks"),
    "energy": ("Other", "kWh"),
}
NULL_COLUMNS = (
    "AvailabilityZone", "ChargeClass", "CommitmentDiscountCategory", "CommitmentDiscountId", "CommitmentDiscountName",
    "CommitmentDiscountStatus", "CommitmentDiscountType", "RegionId", "RegionName",
)  # fmt: skip


def showback_rows(seats: Iterable[Mapping[str, Any]]) -> list[tuple[object, ...]]:
    """A row of SHOWBACK for each tenant and budget owner among the rows of a seats table."""
    rows: list[tuple[object, ...]] = []
    for own in seats:
        if own["role"] in ("tenant", "finops"):
            rent = -sum(own[kind] for kind in RENT)
            money = rent, own["spent"] - rent, own["job_value"] + own["request_value"], -own["miss_penalty"]
            rows.append((own["seat"], own["label"], own["owner"], own["gpu_hours"], *money, sum(own[k] for k in KINDS)))
    return rows


def focus(scenario: "Scenario", seats: "pd.DataFrame", ledger: "pd.DataFrame") -> "pd.DataFrame":
    """One row for each seat's side of each posting that counts as spending. Resale income is a credit."""
    import pandas as pd

    owners = dict(zip(seats.seat, seats.owner))
    tick = timedelta(seconds=scenario.tick_s)

    def moment(ticks: int) -> str:
        return f"{START + ticks * tick:%Y-%m-%dT%H:%M:%SZ}"

    rows = []
    for at, payer, payee, kind, micros, item, quantity in ledger[ledger.kind.isin(SPENDING)].itertuples(index=False):
        for seat, other, sign in ((payer, payee, 1), (payee, payer, -1)):
            if seat not in owners:
                continue
            cost = Decimal(sign * micros).scaleb(-6)
            category, unit = SERVICES.get(kind, ("Other", "Units"))
            usage, amount = sign > 0 and kind in SERVICES, quantity or 1.0
            price = f"{float(cost) / amount:.12g}" if usage else None
            account, label = owners[seat] or seat, scenario.seats[seat].label or seat
            rows.append({
                **dict.fromkeys(("BilledCost", "EffectiveCost", "ListCost", "ContractedCost"), cost),
                **dict.fromkeys(("ListUnitPrice", "ContractedUnitPrice"), price and Decimal(price)),
                **dict.fromkeys(("ConsumedQuantity", "PricingQuantity"), amount if usage else None),
                **dict.fromkeys(("ConsumedUnit", "PricingUnit"), unit if usage else None),
                **dict.fromkeys(("ProviderName", "PublisherName", "InvoiceIssuerName"), other),
                **dict.fromkeys(("ResourceId", "ResourceName"), item or kind),
                **dict.fromkeys(("SkuId", "SkuPriceId"), f"{kind}/{item}" if usage else None),
                **dict.fromkeys(NULL_COLUMNS),
                "BillingAccountId": account,
                "BillingAccountName": scenario.seats[account].label or account,
                "BillingCurrency": "USD",
                "BillingPeriodStart": moment(0),
                "BillingPeriodEnd": moment(scenario.ticks),
                "ChargeCategory": "Usage" if usage else "Adjustment" if sign > 0 else "Credit",
                "ChargeDescription": f"{kind.replace('_', ' ')} {item}".strip(),
                "ChargeFrequency": "Usage-Based" if usage else "One-Time",
                "ChargePeriodStart": moment(at),
                "ChargePeriodEnd": moment(at + 1),
                "PricingCategory": ("Dynamic" if kind in RENT else "Standard") if usage else None,
                "ResourceType": kind,
                "ServiceCategory": category,
                "ServiceName": item or kind,
                "SubAccountId": seat,
                "SubAccountName": label,
                "Tags": json.dumps({"team": label}),
            })  # fmt: skip
    return pd.DataFrame(rows, columns=None if rows else ["BilledCost"]).sort_index(axis=1)
