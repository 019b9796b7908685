"""An episode's charges as FOCUS 1.0 rows.

A billing account is a seat, with its teams if it has any. Each GPU-hour is usage once in the account that bought it.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from market_env.core.ledger import KINDS, SPOT
from market_env.records.billing import RENT
from scenarios.units import HOUR_S, MICROS

if TYPE_CHECKING:
    import pandas as pd

    from scenarios.schema.scenario import Scenario

Row = dict[str, Any]
START = datetime(2025, 1, 1)  # an episode has no date of its own


@dataclass(frozen=True)
class _Service:
    category: str
    unit: str
    units_per_quantity: float = 1.0  # the ledger counts weeks, which are not among the specification's units


SERVICES = dict.fromkeys(RENT, _Service("Compute", "GPU-Hours")) | {
    "api": _Service("AI and Machine Learning", "Requests"),
    "saas_seats": _Service("Business Applications", "Seat-Days", 7.0),
    "overhead": _Service("Management and Governance", "Days", 7.0),
    "energy": _Service("Other", "kWh"),
}
DYNAMIC = ("spot_rent", "cloud_interruptible", "energy")
COMMITMENTS = {"term_rent": "Term lease", "resale": "Forward or sublease"}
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


class _Posting(NamedTuple):
    tick: int
    payer: str
    payee: str
    kind: str
    micros: int
    item: str
    quantity: float


def focus(
    scenario: "Scenario",
    seats: "pd.DataFrame",
    ledger: "pd.DataFrame",
    positions: "pd.DataFrame",
    market: "pd.DataFrame",
) -> "pd.DataFrame":
    """Rows for each seat's side of each posting that counts as spending. Resale income is a credit."""
    import pandas as pd

    spending = ledger[ledger.kind.isin(KINDS[SPOT:])]
    postings = [_Posting(*row) for row in spending.itertuples(index=False)]
    accounts = {seat: owner or seat for seat, owner in zip(seats.seat, seats.owner)}
    export = _Export(scenario, accounts, dict(zip(zip(market.tick, market.pool), market.price)))
    export.find_unused(postings, positions)
    rows: list[Row] = []
    for posting in postings:
        if posting.payer in accounts:
            rows += export.charges(posting)
        if posting.payee in accounts:
            rows.append(export.plain_row(posting, posting.payee))
    return pd.DataFrame(rows, columns=list(COLUMNS))


class _Export:
    def __init__(self, scenario: "Scenario", accounts: dict[str, str], spot: dict[tuple[int, str], float]) -> None:
        self.scenario = scenario
        self.accounts = accounts  # by seat
        self.spot_prices = spot  # by tick and pool
        self.unused_shares: dict[tuple[int, str, str], float] = {}  # of its commitments, by tick, seat and pool

    def _is_chargeback(self, posting: _Posting) -> bool:
        """Such as a team paying its owner for GPUs, whose hours the owner's own rows already hold."""
        return self.accounts.get(posting.payer, posting.payer) == self.accounts.get(posting.payee, posting.payee)

    def find_unused(self, postings: list[_Posting], positions: "pd.DataFrame") -> None:
        """GPUs that a seat ran work on, or passed on, count against its commitments first, as in a cloud."""
        committed_hours: dict[tuple[int, str, str], float] = defaultdict(float)
        passed_on_hours: dict[tuple[int, str, str], float] = defaultdict(float)
        for posting in postings:
            if posting.kind in COMMITMENTS:
                passed_on_hours[posting.tick, posting.payee, posting.item] += posting.quantity
                if not self._is_chargeback(posting):
                    committed_hours[posting.tick, posting.payer, posting.item] += posting.quantity
        tick_h = self.scenario.tick_s / HOUR_S
        for tick, seat, pool, held_gpus, idle_gpus in zip(
            positions.tick, positions.seat, positions.pool, positions.held_gpus, positions.idle_gpus
        ):
            if committed := committed_hours.get((tick, seat, pool)):
                used_hours = (held_gpus - idle_gpus) * tick_h + passed_on_hours[tick, seat, pool]
                unused_hours = min(max(committed - used_hours, 0.0), idle_gpus * tick_h)
                self.unused_shares[tick, seat, pool] = unused_hours / committed

    def charges(self, posting: _Posting) -> list[Row]:
        """The rows of what the payer was charged."""
        row = self.plain_row(posting, posting.payer)
        service = SERVICES.get(posting.kind)
        if service is None or self._is_chargeback(posting):
            return [row]
        quantity = (posting.quantity or 1.0) * service.units_per_quantity
        row |= {
            "ChargeCategory": "Usage",
            "ChargeFrequency": "Usage-Based",
            "ConsumedUnit": service.unit,
            "PricingUnit": service.unit,
            "PricingCategory": "Dynamic" if posting.kind in DYNAMIC else "Standard",
            "SkuId": f"{posting.kind}/{posting.item}",
        }
        row = _priced(row, quantity, posting.micros / MICROS / quantity)
        if posting.kind in COMMITMENTS:
            return self._commitment(row, posting)
        return [row]

    def _commitment(self, usage: Row, posting: _Posting) -> list[Row]:
        """A recurring purchase, whose cost is spread over the hours used and unused. Those are listed at spot."""
        name = f"{posting.payer}/{posting.item}/{posting.payee}"
        usage = usage | {
            "CommitmentDiscountCategory": "Usage",
            "CommitmentDiscountId": name,
            "CommitmentDiscountName": name,
            "CommitmentDiscountType": COMMITMENTS[posting.kind],
            "PricingCategory": "Committed",
        }
        purchase = usage | {
            "ChargeCategory": "Purchase",
            "ChargeFrequency": "Recurring",
            "EffectiveCost": Decimal(0),
            "ResourceId": name,
            "ConsumedQuantity": None,
            "ConsumedUnit": None,
        }
        unused_share = self.unused_shares.get((posting.tick, posting.payer, posting.item), 0.0)
        unused_micros = round(posting.micros * unused_share)

        def part(status: str, share: float, micros: int) -> Row:
            row = _priced(usage, posting.quantity * share, self.spot_prices[posting.tick, posting.item])
            return row | {
                "CommitmentDiscountStatus": status,
                "BilledCost": Decimal(0),
                "EffectiveCost": _dollars(micros),
            }

        rows = [purchase]
        if unused_micros < posting.micros:
            rows.append(part("Used", 1 - unused_share, posting.micros - unused_micros))
        if unused_micros > 0:
            rows.append(part("Unused", unused_share, unused_micros) | {"ResourceId": name, "ConsumedQuantity": 0.0})
        return rows

    def plain_row(self, posting: _Posting, seat: str) -> Row:
        """One side of a posting, as an adjustment or a credit with no quantity."""
        pays = seat == posting.payer
        dollars = _dollars(posting.micros if pays else -posting.micros)
        other_party = posting.payee if pays else posting.payer
        account = self.accounts[seat]
        label = self.scenario.seats[seat].label or seat
        service = SERVICES.get(posting.kind)
        return {
            **dict.fromkeys(COLUMNS),
            **dict.fromkeys(("BilledCost", "EffectiveCost", "ListCost", "ContractedCost"), dollars),
            **dict.fromkeys(("ProviderName", "PublisherName", "InvoiceIssuerName"), other_party),
            **dict.fromkeys(("ResourceId", "ResourceName", "ServiceName"), posting.item or posting.kind),
            "BillingAccountId": account,
            "BillingAccountName": self.scenario.seats[account].label or account,
            "BillingCurrency": "USD",
            "BillingPeriodStart": self._moment(0),
            "BillingPeriodEnd": self._moment(self.scenario.ticks),
            "ChargeCategory": "Adjustment" if pays else "Credit",
            "ChargeDescription": f"{posting.kind.replace('_', ' ')} {posting.item}".strip(),
            "ChargeFrequency": "One-Time",
            "ChargePeriodStart": self._moment(posting.tick),
            "ChargePeriodEnd": self._moment(posting.tick + 1),
            "ResourceType": posting.kind,
            "ServiceCategory": service.category if service else "Other",
            "SubAccountId": seat,
            "SubAccountName": label,
            "Tags": json.dumps({"team": label}),
        }

    def _moment(self, tick: int) -> str:
        return f"{START + timedelta(seconds=tick * self.scenario.tick_s):%Y-%m-%dT%H:%M:%SZ}"


def _dollars(micros: float) -> Decimal:
    whole_micros = round(micros)
    return Decimal(whole_micros).scaleb(-6) if whole_micros else Decimal(0)


def _priced(row: Row, quantity: float, unit_price: float) -> Row:
    """With its quantity, and the figures that follow from a unit price. Each price has an id of its own."""
    price = Decimal(f"{unit_price:.12g}")
    return row | {
        **dict.fromkeys(("ListCost", "ContractedCost"), _dollars(MICROS * quantity * unit_price)),
        **dict.fromkeys(("ListUnitPrice", "ContractedUnitPrice"), price),
        **dict.fromkeys(("ConsumedQuantity", "PricingQuantity"), quantity),
        "SkuPriceId": f"{row['SkuId']}/{price}",
    }
