import csv
from decimal import Decimal
from statistics import fmean

import pandas as pd
import pytest

from agents import Match, play
from market_env import orders as o
from market_env.bidding.finops import host, route
from scenarios import load

SEAT = "finops_0"


def idle(name, **changes):
    return Match(name, seats={SEAT: "noop"}, overrides=changes)


def after(match, *orders):
    match.step({SEAT: orders})
    return match.view(SEAT).finops


@pytest.mark.parametrize(("name", "burn"), [("easy", 4202.31), ("medium", 7080.00), ("hard", 28951.59)])
def test_weekly_burn_at_the_start(name, burn):
    assert round(idle(f"finops_{name}").view(SEAT).finops.weekly_burn, 2) == burn


def test_doing_nothing():
    assert round(idle("finops_easy").run().view(SEAT).finops.remaining, 2) == 281_479.91
    medium = idle("finops_medium")
    assert [medium.run(week).view(SEAT).bankrupt for week in (2, 3)] == [False, True]


def test_cuts_stop_at_the_active_seats():
    assert round(after(idle("finops_easy"), o.change_seats("crm", -100)).weekly_burn, 2) == 3509.47
    match = idle("finops_easy")
    assert after(match, o.change_seats("crm", -101)).tools[0].seats == 50
    assert match.itemise(SEAT)["churn"] == -15_000


def test_routing_moves_cost_and_latency_and_a_breach_costs_while_it_lasts():
    office = after(idle("finops_medium"), o.route_traffic("premium", "standard", 0.5))
    assert (round(office.weekly_burn, 2), round(office.tiers[1].p95_ms, 2), office.savings) == (
        4980,
        248.18,
        pytest.approx(2100),
    )
    match = idle("finops_medium", **{f"seats.{SEAT}.budget": 1e6})
    office = after(match, o.route_traffic("premium", "open_source"))
    assert (round(office.weekly_burn, 2), round(office.tiers[2].p95_ms, 2), office.breaches) == (2280, 906.67, 1)
    after(match)
    assert after(match, o.route_traffic("open_source", "premium", 5 / 6)).tiers[2].p95_ms == pytest.approx(680)
    assert match.itemise(SEAT)["sla_breach"] == -2 * 7500


@pytest.mark.parametrize("name", ["finops_medium", "finops_hard"])
def test_budget_guard_survives_without_a_breach(name):
    for seed in range(20):
        (own,) = play(name, seed, record=False).rows("seats")
        assert not own["bankrupt"] and own["sla_breach"] == 0


class Fixed:
    def __init__(self, share):
        self.share = share

    def act(self, view):
        return route(view.finops, self.share, 1.0) + host(view, view.finops, self.share, 1.1, 20.0)


def test_the_planner_makes_when_cheap_buys_when_expensive_and_moves_the_price():
    runs = {
        name: [play("make_or_buy", seed, {SEAT: own}) for seed in range(6)]
        for name, own in (("plan", "commitment_planner"), ("make", Fixed(1.0)), ("buy", Fixed(0.0)))
    }
    reward = {name: fmean(run.summary["seats"][SEAT]["reward"] for run in own) for name, own in runs.items()}
    price = {name: fmean(run.summary["mean_price"] for run in own) for name, own in runs.items()}
    assert reward["plan"] > max(reward["make"], reward["buy"])
    assert price["plan"] > price["buy"]
    hosting = runs["plan"][0].serving.replicas > 0
    prices = runs["plan"][0].market.price
    assert 5 < hosting.sum() < 47 and prices[hosting].mean() < prices[~hosting].mean()


@pytest.mark.parametrize(
    ("there", "back"),
    [
        (o.change_seats("tracking", 50), o.change_seats("tracking", -50)),
        (o.route_traffic("open_source", "premium"), o.route_traffic("premium", "open_source", 0.5)),
        (o.set_allowance("tenant_2", 1600), o.set_allowance("tenant_2", 1500)),
    ],
)
def test_going_there_and_back_earns_nothing(there, back):
    still, busy = idle("baseline"), idle("baseline")
    moved, unmoved = after(busy, there, back), after(still)
    assert moved == unmoved and busy.run().scores() == still.run().scores()


def test_a_team_cannot_bid_past_its_allowance():
    match = idle("baseline")
    after(match, o.set_allowance("tenant_1", 5))
    assert 0 < match.run().view("tenant_1").spent <= 5


def test_unknown_names_are_refused_with_a_reason():
    match = idle("baseline")
    after(match, o.change_seats("crm", 1), o.route_traffic("premum", "standard"), o.set_allowance("tenant_0", 1))
    assert [reason.split()[1:3] for reason in match.view(SEAT).refusals] == [
        ["unknown", kind] for kind in ("tool", "tier", "team")
    ]


def test_focus_sums_to_the_ledger_and_keeps_names_as_text(cli, tmp_path):
    cli("run", "--set", "seats.tenant_1.label='=1+1'", "--focus", tmp_path / "focus.csv")
    rows = list(csv.DictReader((tmp_path / "focus.csv").read_text().splitlines()))
    result = play(load("baseline"))
    for seat in result.rows("seats"):
        members = {seat["seat"], *result.seats.seat[result.seats.owner == seat["seat"]]}
        billed = sum(Decimal(row["BilledCost"]) for row in rows if row["SubAccountId"] in members)
        assert billed == Decimal(f"{seat['spent']:.6f}")
    assert {row["SubAccountName"] for row in rows if row["SubAccountId"] == "tenant_1"} == {"'=1+1"}
    organisation = result.showback().query(f"seat == '{SEAT}' or owner == '{SEAT}'")
    assert organisation.net.sum() == pytest.approx(result.summary["seats"][SEAT]["reward"])


def leased():
    match = Match("tiny", seats={"tenant_0": "noop"}, overrides={"market.term_share": 1, "market.term_reserve": 2})
    match.step({"tenant_0": [o.bid_for_capacity(8, 2, 2), o.delay_job("b"), o.inspect_market()]})
    return match.result().focus()


def test_a_lease_is_a_commitment_in_focus():
    rows = leased().query("ResourceType == 'term_rent'")
    figures = [
        "ChargeCategory",
        "CommitmentDiscountStatus",
        "BilledCost",
        "EffectiveCost",
        "PricingQuantity",
        "ListCost",
    ]
    assert rows[figures].fillna("").values.tolist() == [
        ["Purchase", "", 16, 0, 8, 16],
        ["Usage", "Used", 0, 8, 4, 4],
        ["Usage", "Unused", 0, 8, 4, 4],
    ]
    assert list(play("tiny", seats={"tenant_0": "noop"}).focus()) == list(rows)


def test_focus_counts_each_gpu_hour_once_and_keeps_the_specifications_rules():
    result = play("open_market")
    rows, tick_h = result.focus(), result.scenario.tick_s / 3600
    usage = rows[rows.ChargeCategory == "Usage"]
    gpu_hours = usage[usage.PricingUnit == "GPU-Hours"]
    members = result.seats.query("seat == 'finops_0' or owner == 'finops_0'").seat
    bought = result.ledger[result.ledger.payer.isin(members) & ~result.ledger.payee.isin(members)]
    assert gpu_hours.query("BillingAccountId == 'finops_0'").PricingQuantity.sum() == pytest.approx(
        bought[bought.item.isin(result.scenario.pools)].quantity.sum()
    )
    unused = gpu_hours.query("SubAccountId == 'broker_1' and CommitmentDiscountStatus == 'Unused'")
    idle_hours = result.positions.query("seat == 'broker_1'").idle_gpus.sum() * tick_h
    assert unused.PricingQuantity.sum() == pytest.approx(idle_hours, abs=1e-3)
    assert usage[["ConsumedQuantity", "ConsumedUnit"]].notna().all(axis=None)
    assert usage.query("ResourceType == 'resale'").CommitmentDiscountId.notna().all()
    assert rows.groupby("SkuPriceId").ListUnitPrice.nunique().max() == 1
    assert set(usage.query("ResourceType == 'energy'").PricingCategory) == {"Dynamic"}
    assert set(usage.PricingUnit) <= {"GPU-Hours", "Requests", "Seat-Days", "Days", "kWh"}


def test_focus_keeps_the_conventions_of_a_real_export(data):
    real, ours = pd.read_csv(data / "billing/focus_sample.csv"), pd.concat([leased(), play("baseline").focus()])
    assert set(ours) == set(real) - {"Id"}
    assert (
        not ours[[name for name in ours if real[name].notna().all() and not name.startswith(("Pricing", "Sku"))]]
        .isna()
        .any(axis=None)
    )
    for table in (real, ours):
        committed = table[table.PricingCategory == "Committed"]
        assert len(committed) and committed[["CommitmentDiscountId", "CommitmentDiscountType"]].notna().all(axis=None)
        assert set(committed[committed.ChargeCategory == "Usage"].CommitmentDiscountStatus) <= {"Used", "Unused"}
    priced = ours[ours.ListUnitPrice.notna()]
    assert (priced.ListUnitPrice.astype(float) * priced.PricingQuantity).tolist() == pytest.approx(
        priced.ListCost.astype(float).tolist(), abs=1e-5
    )
    assert ours.BilledCost.sum() == ours.EffectiveCost.sum()
