"""The checks that every strategy should pass, bundled or not."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from agents.analysis.evaluation import rewards
from agents.tournament.entries import Entry
from agents.tournament.episodes import seat_players
from agents.tournament.player import Custody, Player
from market_env.plots.numbers import money
from market_env.records.result import Result
from scenarios.loading import load

# Scenario, seat, mechanism, and what is unusual there.
TRIALS = {
    "tenant": [
        ("baseline", "tenant_0", "uniform", "the usual game"),
        ("tiny", "tenant_0", "uniform", "no rivals, and at times no jobs"),
        ("mixed_fleet", "tenant_0", "pay_as_bid", "two pools"),
        ("baseline", "tenant_3", "quota", "a service, and every price is 0"),
    ],
    "broker": [
        ("baseline", "broker_0", "uniform", "the usual game"),
        ("mixed_fleet", "broker_0", "pay_as_bid", "two pools"),
        ("baseline", "broker_0", "quota", "every price is 0"),
    ],
    "finops": [
        ("baseline", "finops_0", "uniform", "the usual game"),
        ("finops_easy", "finops_0", "uniform", "no tiers, teams or service"),
        ("finops_medium", "finops_0", "quota", "no tools, and every price is 0"),
    ],
    "operator": [
        ("baseline", "operator_0", "uniform", "the usual game"),
        ("gpu_cpu_allocation", "operator_0", "quota", "unlike nodes"),
    ],
    "house": [("reserve_price", "house_0", "uniform", "the usual game")],
}


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    check: str
    passed: bool
    detail: str = ""


def check(entry: Entry, role: str, custody: Custody) -> Iterator[Finding]:
    """Plays it as a tournament would."""
    with closing(Player(entry, custody)) as player:

        def play(name: str, seat: str, mechanism: str) -> Result:
            scenario = load(name, {"market.mechanism": mechanism})
            return seat_players(scenario, 0, {seat: player}, record=True).run().result()

        results = []
        for name, seat, mechanism, unusual in TRIALS[role]:
            results.append(play(name, seat, mechanism))
            fault = player.fault and f"at tick {player.fault_tick}: {player.fault}"
            yield Finding(f"plays {seat} in {name} under {mechanism} ({unusual})", not fault, fault)
            if fault and len(results) == 1:
                return
        name, seat, mechanism, _ = TRIALS[role][0]
        first = results[0]
        same = play(name, seat, mechanism).summary == first.summary
        advice = "it used the clock or an unseeded generator; take `seed` in __init__ and draw from random.Random(seed)"
        yield Finding("plays the same on the same seed", same, "" if same else advice)
    refusals = first.messages[(first.messages.seat == seat) & (first.messages.kind == "refusal")]
    common = Counter(refusals.text).most_common(1)
    refused = f"; {len(refusals)} orders were refused, such as {common[0][0]!r}" if common else ""
    idle = rewards("noop", first.scenario, seat, [0])[0]
    earned = first.summary["seats"][seat]["reward"]
    yield Finding(
        "finishes the usual game", True, f"it earned {money(earned, 2)}, and doing nothing {money(idle, 2)}{refused}"
    )
