"""The page that answers: quotas or a market?"""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from agents.analysis.evaluation import interval
from agents.comparison.outcome import ALL, SHORTEST_S
from agents.comparison.study import AS_ASSUMED, CAPACITIES, SIDE_SEEDS, VALUES, Comparison
from market_env.market.registry import MECHANISMS, description, trait
from market_env.plots.numbers import with_interval
from market_env.plots.page import write_page
from market_env.plots.style import Picture, intervals
from scenarios.files import to_csv, write_atomically

# Heading: measure, and what to multiply it by.
OVERALL = {
    "welfare ($k)": ("welfare", 1e-3),
    "utilisation (%)": ("utilization", 100),
    "mean wait (h)": ("wait_h", 1),
    "deadlines met (%)": ("deadlines_met", 100),
    "preemption waste (GPU-h)": ("waste_gpu_hours", 1),
    "worst team's slowdown": ("worst_slowdown", 1),
    "spend ($k)": ("spend", 1e-3),
}
BY_TEAM = {
    "GPU-hours held": ("gpu_hours", 1.0),
    **{heading: OVERALL[heading] for heading in OVERALL if heading.split()[0] not in ("utilisation", "worst")},
    "slowdown": ("slowdown", 1),
}


def _cell(values: "pd.Series[float]") -> object:
    return with_interval(values.mean(), interval(values)) if values.notna().all() else None


def _table(study: Comparison, team: str, measures: Mapping[str, tuple[str, float]]) -> pd.DataFrame:
    columns: dict[str, list[object]] = {"mechanism": [*study.mechanisms]}
    for heading, (measure, scale) in measures.items():
        values = study.by_seed(measure, team)
        if "$k" in heading and study.by_seed("welfare").abs().max().max() < 1e4:
            heading, scale = heading.replace("$k", "$"), 1
        columns[heading] = [_cell(scale * values[name]) for name in study.mechanisms]
        recorded = study.by_seed("recorded_wait_h", team).mean()
        if measure == "wait_h" and recorded.notna().any():
            columns["wait in the log (h)"] = [*recorded]
    return pd.DataFrame(columns, dtype=object)


def mechanisms_table(study: Comparison) -> pd.DataFrame:
    return _table(study, ALL, OVERALL)


def _reference(study: Comparison) -> str:
    return study.best(priced=False) or study.mechanisms[0]


def _lead(study: Comparison, variant: str = AS_ASSUMED) -> pd.DataFrame:
    welfare = study.by_seed("welfare", variant=variant)
    base = welfare[_reference(study)]
    return 100 * welfare.sub(base, axis=0) / max(base.abs().mean(), 1e-9)


def welfare_plot(study: Comparison) -> Picture:
    rows = {str(name): (float(lead.mean()), *interval(lead)) for name, lead in _lead(study).items()}
    return intervals(rows, f"welfare against {_reference(study)} (%), with its 95% interval")  # type: ignore[arg-type]


def gains_table(study: Comparison) -> pd.DataFrame:
    """Each team's dollars after spend and rebate, less what it has under the best way without prices."""
    rows, base = [], _reference(study)
    for seat, own in study.scenario.seats.items():
        net = study.by_seed("net", seat)
        rows.append({"team": own.label, **{m: _cell(net[m] - net[base]) for m in study.mechanisms if m != base}})
    return pd.DataFrame(rows, dtype=object)


def _gaming_table(study: Comparison) -> pd.DataFrame:
    rows = []
    for name in study.mechanisms:

        def change(measure: str, team: str, name: str = name) -> float:
            return float((study.by_seed(measure, team, study.game(name)) - study.by_seed(measure, team))[name].mean())

        own = change("net", "tenant_0")
        rows.append((name, study.game(name), own, change("net", ALL) - own, change("welfare", ALL)))
    return pd.DataFrame(rows, columns=["mechanism", "the team", "it gains ($)", "the others gain ($)", "welfare ($)"])


def _capacity_table(study: Comparison) -> pd.DataFrame:
    columns = {}
    for variant in CAPACITIES:
        welfare, usual = study.by_seed("welfare", variant=variant), study.by_seed("welfare")[:SIDE_SEEDS]
        columns[f"{variant}: welfare (%)"] = 100 * (welfare - usual).mean() / usual.abs().mean()
        columns[f"{variant}: mean wait (h)"] = study.by_seed("wait_h", variant=variant).mean()
        columns[f"{variant}: deadlines met (%)"] = 100 * study.by_seed("deadlines_met", variant=variant).mean()
    return pd.DataFrame(columns).reset_index()


def _assumptions(study: Comparison, notes: list[str]) -> list[str]:
    scenario, rules = study.scenario, study.scenario.job_rules
    bids = "; ".join(f"under {name}, {own}" for name, own in study.bidders.items() if trait(MECHANISMS[name], "priced"))
    return [
        *notes,
        f"The same {len(scenario.jobs):,} jobs arrive at the same times on {sum(scenario.pools.values()):,} "
        "GPUs of one type, whatever the mechanism. Real teams would change what they submit.",
        f"A late job earns nothing and costs {rules.miss_penalty:.0%} of its value. "
        "Welfare is value delivered less those costs.",
        f"GPUs are handed out every {scenario.tick_s:g} s, which adds about half that to each wait. "
        f"Preemption loses the work since the last checkpoint, made every {rules.checkpoint_s:g} s, "
        f"and {rules.restart_s:g} s to restart.",
        f"A gang that is spread over more nodes than it needs runs at {rules.span_speed:.0%} of its recorded speed.",
        "Unless you set them, quotas match each team's share of the whole log's demand, and each team runs its most "
        "valuable jobs first. Under plain quota, a gang larger than its team's quota never runs.",
        "In a market, teams know their jobs' values and have no budget limit. What they spend is paid back to them by "
        f"their quota shares. Their bids were tuned for each: {bids or 'no market was played'}.",
        f"Intervals are 95%, over {study.seeds} draws of the assumed values and deadlines. They do not cover the "
        f"assumptions themselves. The variations use {SIDE_SEEDS} draws, so read small differences in them as noise.",
    ]


def write_report(study: Comparison, notes: list[str], folder: Path) -> Path:
    labels = {seat: own.label for seat, own in study.scenario.seats.items()}
    write_atomically(
        folder / "replays.csv", to_csv(study.rows.assign(team=study.rows.team.map(lambda t: labels.get(t, t))))
    )
    base = _reference(study)
    sections: dict[str, list[object]] = {
        "What is assumed": [_assumptions(study, notes)],
        "Verdict": [study.verdict(), welfare_plot(study)],
        "Overall": [
            mechanisms_table(study),
            "Utilisation is measured while jobs arrive. A job that never starts counts as waiting until its deadline. "
            "Finish-time fairness is shown as slowdown: a job's time from ready to its end, over its run time (at "
            f"least {SHORTEST_S / 60:g} minutes). The nearer the worst team's mean is to 1, the fairer.",
            [f"{name}: {description(name)}" for name in study.mechanisms],
        ],
        "Who gains and who loses": [f"Dollars after spend and rebate, against {base}.", gains_table(study)],
        "If job values differ less, or more": [
            f"Welfare against {base} (%).",
            pd.DataFrame({variant: _lead(study, variant)[:SIDE_SEEDS].mean() for variant in VALUES}).reset_index(),
        ],
        "If one team games the system": [
            f"The largest team, {labels['tenant_0']}, does this alone.",
            _gaming_table(study),
        ],
        "With fewer or more GPUs": [
            "Welfare is against the same mechanism today. The cluster never shrinks below the largest gang.",
            _capacity_table(study),
        ],
    }
    sections |= {f"Team: {label}": [_table(study, seat, BY_TEAM)] for seat, label in labels.items()}
    write_page(folder / "report.html", f"Quotas or a market for {study.scenario.name}?", sections)
    return folder / "report.html"
