"""An episode's charges as FOCUS 1.0 rows."""

import json
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from market_env.core.ledger import KINDS, SPOT
from market_env.records.billing import RENT

if TYPE_CHECKING:
    import pandas as pd

    from scenarios.schema.scenario import Scenario

Row = dict[str, Any]
START = datetime(2025, 1, 1)  # an episode has no date of its own
SERVICES = dict.fromkeys(RENT, ("Compute", "GPU-Hours")) | {
    "api": ("AI and Machine Learning", "Requests"),
    "saas_seats": ("Business Applications", "Seat-Weeks"),
    "overhead": ("Management and Governance", "Weeks"),
    "energy": ("Other", "kWh"),
}
DYNAMIC = ("spot_rent", "resale", "cloud_interruptible")
COLUMNS = (
    "AvailabilityZone", "BilledCost", "BillingAccountId", "BillingAccountName", "BillingCurrency", "BillingPeriodEnd",
    "BillingPeriodStart", "ChargeCategory", "ChargeClass", "ChargeDescription", "ChargeFrequency", "ChargePeriodEnd",
    "ChargePeriodStart", "CommitmentDiscountCategory", "CommitmentDiscountId", "CommitmentDiscountName",
    "CommitmentDiscountStatus", "CommitmentDiscountType", "ConsumedQuantity", "ConsumedUnit", "ContractedCost",
    "ContractedUnitPrice", "EffectiveCost", "InvoiceIssuerName", "ListCost", "ListUnitPrice", "PricingCategory",
    "PricingQuantity", "PricingUnit", "ProviderName", "PublisherName", "RegionId", "RegionName", "ResourceId",
    "ResourceName", "ResourceType", "ServiceCategory", "ServiceName", "SkuId", "SkuPriceId", "SubAccountId",
    "SubAccountName", "Tags",
)  # fmt: skip


def _dollars(micros: float) -> Decimal:
    return Decimal(round(micros)).scaleb(-6) if round(micros) else Decimal(0)


def _priced(row: Row, quantity: float, list_price: float) -> Row:
    """With its quantity, and the list and contracted figures that follow from a unit price."""
    price = Decimal(f"{list_price:.12g}")
    return row | {
        **dict.fromkeys(("ListCost", "ContractedCost"), _dollars(1e6 * quantity * list_price)),
        **dict.fromkeys(("ListUnitPrice", "ContractedUnitPrice"), price),
        **dict.fromkeys(("ConsumedQuantity", "PricingQuantity"), quantity),
    }


def _commitment(usage: Row, micros: int, unused_share: float, spot_price: float) -> list[Row]:
    """A lease is billed as a recurring purchase. Its cost is spread over the hours used and unused, listed at spot."""
    lease, hours = f"{usage['SubAccountId']}/{usage['ResourceId']}/lease", usage["PricingQuantity"]
    usage = usage | {"CommitmentDiscountCategory": "Usage", "CommitmentDiscountType": "Term lease"}
    usage |= dict.fromkeys(("CommitmentDiscountId", "CommitmentDiscountName"), lease) | {"PricingCategory": "Committed"}
    bought = {"ChargeCategory": "Purchase", "ChargeFrequency": "Recurring", "EffectiveCost": Decimal(0)}
    rows = [usage | bought | {"ResourceId": lease, "ConsumedQuantity": None, "ConsumedUnit": None}]
    unused = round(micros * unused_share)
    for status, share, cost in (("Used", 1 - unused_share, micros - unused), ("Unused", unused_share, unused)):
        if share > 1e-9:
            row = _priced(usage, hours * share, spot_price) | {
                "BilledCost": Decimal(0),
                "EffectiveCost": _dollars(cost),
            }
            idle = {"ResourceId": lease, "ConsumedQuantity": None, "ConsumedUnit": None} if status == "Unused" else {}
            rows.append(row | idle | {"CommitmentDiscountStatus": status})
    return rows


def focus(
    scenario: "Scenario",
    seats: "pd.DataFrame",
    ledger: "pd.DataFrame",
    positions: "pd.DataFrame",
    market: "pd.DataFrame",
) -> "pd.DataFrame":
    """One row for each seat's side of each posting that counts as spending. Resale income is a credit."""
    import pandas as pd

    owners, tick = dict(zip(seats.seat, seats.owner)), timedelta(seconds=scenario.tick_s)
    leased = positions[positions.leased_gpus > 0]
    unused = dict(zip(zip(leased.tick, leased.seat, leased.pool), (leased.idle_gpus / leased.leased_gpus).clip(0, 1)))
    prices = dict(zip(zip(market.tick, market.pool), market.price))

    def moment(ticks: int) -> str:
        return f"{START + ticks * tick:%Y-%m-%dT%H:%M:%SZ}"

    rows: list[Row] = []
    for at, payer, payee, kind, micros, item, quantity in ledger[ledger.kind.isin(KINDS[SPOT:])].itertuples(
        index=False
    ):
        for seat, other, sign in ((payer, payee, 1), (payee, payer, -1)):
            if seat not in owners:
                continue
            category, unit = SERVICES.get(kind, ("Other", "Units"))
            account, label = owners[seat] or seat, scenario.seats[seat].label or seat
            row: Row = {
                **dict.fromkeys(COLUMNS),
                **dict.fromkeys(("BilledCost", "EffectiveCost", "ListCost", "ContractedCost"), _dollars(sign * micros)),
                **dict.fromkeys(("ProviderName", "PublisherName", "InvoiceIssuerName"), other),
                **dict.fromkeys(("ResourceId", "ResourceName", "ServiceName"), item or kind),
                "BillingAccountId": account,
                "BillingAccountName": scenario.seats[account].label or account,
                "BillingCurrency": "USD",
                "BillingPeriodStart": moment(0),
                "BillingPeriodEnd": moment(scenario.ticks),
                "ChargeCategory": "Adjustment" if sign > 0 else "Credit",
                "ChargeDescription": f"{kind.replace('_', ' ')} {item}".strip(),
                "ChargeFrequency": "One-Time",
                "ChargePeriodStart": moment(at),
                "ChargePeriodEnd": moment(at + 1),
                "ResourceType": kind,
                "ServiceCategory": category,
                "SubAccountId": seat,
                "SubAccountName": label,
                "Tags": json.dumps({"team": label}),
            }
            if sign < 0 or kind not in SERVICES:
                rows.append(row)
                continue
            row = _priced(row, quantity or 1.0, micros / 1e6 / (quantity or 1.0)) | {
                **dict.fromkeys(("ConsumedUnit", "PricingUnit"), unit),
                **dict.fromkeys(("SkuId", "SkuPriceId"), f"{kind}/{item}"),
                "ChargeCategory": "Usage",
                "ChargeFrequency": "Usage-Based",
                "PricingCategory": "Dynamic" if kind in DYNAMIC else "Standard",
            }
            if kind == "term_rent":
                rows += _commitment(row, micros, unused.get((at, seat, item), 0.0), prices[at, item])
            else:
                rows.append(row)
    return pd.DataFrame(rows, columns=list(COLUMNS))
