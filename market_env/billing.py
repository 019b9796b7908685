"""An episode's charges by team, and as FOCUS 1.0 rows."""

import json
from decimal import Decimal
from typing import TYPE_CHECKING

import pandas as pd

from market_env.market.ledger import KINDS, SPOT

if TYPE_CHECKING:
    from market_env.result import Result

SPENDING = list(KINDS[SPOT:])
RENT = ["spot_rent", "term_rent", "resale"]
START = pd.Timestamp("2025-01-01", tz="UTC")  # an episode has no date of its own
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


def showback(result: "Result") -> pd.DataFrame:
    seats = result.seats[result.seats.role.isin(["tenant", "finops"])]
    table = seats[["seat", "label", "owner", "gpu_hours"]].assign(
        gpu_spend=-seats[RENT].sum(axis=1),
        other_spend=seats.spent + seats[RENT].sum(axis=1),
        value=seats.job_value + seats.request_value,
        missed=-seats.miss_penalty,
        net=seats[list(KINDS)].sum(axis=1),
    )
    return table.reset_index(drop=True)


def focus(result: "Result") -> pd.DataFrame:
    """One row for each seat's side of each posting that counts as spending. Resale income is a credit."""
    scenario, ledger = result.scenario, result.ledger
    owners = dict(zip(result.seats.seat, result.seats.owner))
    tick = pd.Timedelta(seconds=scenario.tick_s)

    def moment(ticks: int) -> str:
        return f"{START + ticks * tick:%Y-%m-%dT%H:%M:%SZ}"

    rows = []
    for at, payer, payee, kind, micros, item, quantity in ledger[ledger.kind.isin(SPENDING)].itertuples(
        index=False
    ):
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
