"""The page that answers: today's scheduler, or a market?"""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from agents.analysis.evaluation import interval
from agents.cluster_study.comparison.outcome import ALL, SHORTEST_S
from agents.cluster_study.comparison.study import SIDE_SEEDS, Comparison
from agents.cluster_study.comparison.variants import AS_ASSUMED
from agents.cluster_study.comparison.verdict import verdict_sentences
from agents.cluster_study.twin import report as twin_report
from agents.cluster_study.twin.replaying import NO_BUDGET
from market_env.clearing.registry import MECHANISMS, description
from market_env.plots.numbers import Figures, money, with_interval
from market_env.plots.page import write_page
from market_env.plots.style import Picture, intervals
from scenarios.files import to_csv
from scenarios.outputs import write_output
from scenarios.units import HOUR_S

# Heading: measure, and what to multiply it by.
OVERALL = {
    "welfare ($k)": ("welfare", 1e-3),
    "utilisation (%)": ("utilization", 100),
    "mean delay (h)": ("wait_h", 1),
    "of it lost work (h)": ("lost_work_h", 1),
    "deadlines met (%)": ("deadlines_met", 100),
    "jobs that never ran": ("never_ran", 1),
    "preemption waste (GPU-h)": ("waste_gpu_hours", 1),
    "worst team's slowdown": ("worst_slowdown", 1),
    "spend ($k)": ("spend", 1e-3),
}
BY_TEAM = {
    "GPU-hours held": ("gpu_hours", 1.0),
    **{heading: OVERALL[heading] for heading in OVERALL if heading.split()[0] not in ("utilisation", "worst")},
    "slowdown": ("slowdown", 1),
}


def _cell(values: "pd.Series[float]", interval_of: Callable[["pd.Series[float]"], list[float]]) -> object:
    return with_interval(values.mean(), interval_of(values)) if values.notna().all() else None


def _delay(study: Comparison, mechanism: str, figure: object, team: str = ALL, variant: str = AS_ASSUMED) -> object:
    """A job that never ran has no delay, so then there is no true figure for its team."""
    never_ran = study.by_seed("never_ran", team, variant)[mechanism].max()
    return Figures(f"{never_ran:,.0f} never ran") if never_ran else figure


def _near_table(study: Comparison) -> pd.DataFrame:
    rows = [("your log", study.near_twins[0].agreement.recorded["mean_wait_s"] / HOUR_S, None)]
    for twin, lead in zip_longest(study.near_twins, study.near_leads):
        gain: Any = None if lead is None else _cell(lead, interval)
        rows.append((twin.name, twin.agreement.simulated["mean_wait_s"] / HOUR_S, gain))
    return pd.DataFrame(rows, columns=["cluster", "mean wait (h)", "a market's gain (%)"], dtype=object)


def _about_sizes(study: Comparison) -> list[str]:
    if any(variant.size_share < 1 for variant in study.variants.values()):
        return []
    return ["No smaller cluster was tried: this one cannot lose a quarter of its nodes and still hold its largest job."]


def _table(study: Comparison, team: str, measures: Mapping[str, tuple[str, float]]) -> pd.DataFrame:
    columns: dict[str, list[object]] = {"mechanism": [*study.mechanisms]}
    for heading, (measure, scale) in measures.items():
        values = study.by_seed(measure, team)
        if "$k" in heading and study.by_seed("welfare").abs().max().max() < 1e4:
            heading = heading.replace("$k", "$")
            scale = 1
        columns[heading] = [
            _cell(scale * values[name], partial(study.interval_of, measure)) for name in study.mechanisms
        ]
        if measure in ("wait_h", "slowdown", "worst_slowdown"):
            columns[heading] = [_delay(study, *pair, team) for pair in zip(study.mechanisms, columns[heading])]
        recorded = study.by_seed("recorded_wait_h", team).mean()
        if measure == "wait_h" and recorded.notna().any():
            columns["wait in the log (h)"] = [*recorded]
    return pd.DataFrame(columns, dtype=object)


def mechanisms_table(study: Comparison) -> pd.DataFrame:
    """A row of overall figures for each mechanism."""
    return _table(study, ALL, OVERALL)


def welfare_plot(study: Comparison) -> Picture:
    """Each mechanism's welfare, with its interval."""
    leads = {name: study.lead(name, study.reference) for name in study.mechanisms}
    rows = {name: (float(lead.mean()), *study.interval(lead)) for name, lead in leads.items()}
    return intervals(rows, f"value delivered against {study.reference} (% of the jobs' full value)")  # type: ignore[arg-type]


def gains_table(study: Comparison) -> pd.DataFrame:
    """Each team's dollars after spend and rebate, less what it has under the reference."""
    rows = []
    base = study.reference
    for seat, label in study.teams.items():
        net = study.by_seed("net", seat)
        rows.append(
            {"team": label, **{m: _cell(net[m] - net[base], study.interval) for m in study.mechanisms if m != base}}
        )
    return pd.DataFrame(rows, dtype=object)


def _winners_table(study: Comparison, change: str) -> pd.DataFrame:
    rows = []
    base = study.reference
    for seat, label in (study.teams | {ALL: ALL}).items():
        waits, hours, net = (study.by_seed(measure, seat) for measure in ("wait_h", "total_wait_h", "net"))
        delays = [_delay(study, name, waits[name].mean(), seat) for name in (base, change)]
        saved = _cell(hours[base] - hours[change], study.interval)
        rows.append(
            (
                label,
                *delays,
                None if any(isinstance(delay, str) for delay in delays) else saved,
                _cell(net[change] - net[base], study.interval),
            )
        )
    columns = ["team", f"mean delay, {base} (h)", f"under {change} (h)", "hours of delay saved", "gain ($)"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _gaming_table(study: Comparison) -> pd.DataFrame:
    rows = []
    first = next(iter(study.teams))
    for name in study.mechanisms:

        def change(measure: str, team: str, name: str = name) -> float:
            return float((study.by_seed(measure, team, study.game(name)) - study.by_seed(measure, team))[name].mean())

        changes_by_team = change("net", first), change("total_wait_h", first)
        rows.append(
            (
                name,
                study.game(name),
                *changes_by_team,
                change("net", ALL) - changes_by_team[0],
                change("total_wait_h", ALL) - changes_by_team[1],
            )
        )
    columns = [
        "mechanism",
        "the team",
        "it gains ($)",
        "and waits (h more)",
        "the others gain ($)",
        "and wait (h more)",
    ]
    return pd.DataFrame(rows, columns=columns)


def _variations_table(study: Comparison) -> pd.DataFrame:
    market = study.best(priced=True)
    other = study.best(priced=False)
    rows = []
    for name in study.variants:
        waits = study.by_seed("wait_h", variant=name)[:SIDE_SEEDS].mean()
        row: dict[str, object] = {"with": name}
        if market and other:
            row[f"{market} over {other} (%)"] = study.market_lead(name)[:SIDE_SEEDS].mean()
        rows.append(
            row
            | {
                f"mean delay, {mechanism_name} (h)": _delay(study, mechanism_name, waits[mechanism_name], variant=name)
                for mechanism_name in (study.reference, market)
                if mechanism_name
            }
        )
    return pd.DataFrame(rows, dtype=object)


def _assumptions(study: Comparison) -> list[str]:
    scenario, rules = study.scenario, study.scenario.job_rules
    cluster = ", ".join(f"{gpus:,} {pool}" for pool, gpus in scenario.pools.items())
    sentences = list(study.notes)
    if study.twin and study.twin.fitted:
        sentences += twin_report.what_was_fitted(study.twin)
    sentences += [
        f"The same jobs arrive at the same times on {cluster}, whatever the mechanism. Real teams would change what "
        "they submit.",
        f"A late job still runs, and its value halves for each {scenario.assumptions.late_half_life_s / HOUR_S:g} "
        "hours that it is late. Welfare is the value delivered.",
        f"GPUs are handed out every {study.tick_s:g} s, which adds about half that to each wait. Every mechanism "
        "places jobs on the first nodes with room.",
    ]
    if study.markets and any(group.gres or group.partitions for group in scenario.nodes):
        sentences.append("Jobs keep to their partitions and types of GPU, and each of those has an auction of its own.")
    if scenario.site.limits or scenario.site.associations or scenario.site.qos:
        sentences.append(
            "The site's limits hold under the schedulers. Quotas and markets take their place, so part of any gain "
            "may come from lifting them."
        )
    if study.by_seed("waste_gpu_hours").any(axis=None):
        sentences.append(
            f"Preemption loses the work since the last checkpoint, made every {rules.checkpoint_s:g} s, and "
            f"{rules.restart_s:g} s to restart."
        )
    if all(scenario.seats[seat].quota is None for seat in study.teams):
        sentences.append("Quotas, and shares of what a market takes in, match each team's share of the whole demand.")
    if study.by_seed("never_ran").any(axis=None):
        sentences.append(
            "Some jobs never run under some mechanisms, as the table shows. They deliver nothing, and have no delay."
        )
    if study.markets:
        sentences += _about_markets(study)
    sentences.append(
        f"Intervals are 95%, over {study.seeds} draws of what is assumed. The variations use {SIDE_SEEDS} draws "
        "and the same bids, so read small differences in them as noise."
    )
    return sentences


def _about_markets(study: Comparison) -> list[str]:
    scenario = study.scenario
    bids = "; ".join(f"under {name}, {study.bids(name)}" for name in study.markets)
    sentences = [
        f"In a market, teams know their jobs' values and pace their budgets. The reserve is "
        f"{money(scenario.market.reserve.mean)} per GPU-hour, and what they spend is paid back to them. All bid as the "
        f"largest team does best to, when the others bid likewise: {bids}."
    ]
    if any(scenario.seats[seat].budget >= NO_BUDGET for seat in study.teams):
        sentences.append(
            f"A team without a budget of its own may spend {scenario.assumptions.budget_share:.0%} of its GPU time at "
            "the median value."
        )
    return sentences


def _about_the_twin(study: Comparison) -> list[object]:
    return [twin_report.verdict(study.twin), twin_report.waits_by(study.twin, "part")] if study.twin else []


def write_report(study: Comparison, folder: Path) -> Path:
    """Write replays.csv and report.html, and return the page's path."""
    labels = study.teams
    base = study.reference
    twin = study.twin
    write_output(
        folder / "replays.csv", to_csv(study.rows.assign(team=study.rows.team.map(lambda t: labels.get(t, t))))
    )
    title = f"{study.scenario.name}: would a market do better?"
    page = folder / "report.html"
    (headline, *answer), grounds = verdict_sentences(study)
    near: dict[str, list[object]] = {"The nearest simulations": [_near_table(study)]} if study.near_twins else {}
    if study.has_no_verdict:
        sections: dict[str, list[object]] = {headline: [" ".join(answer)], **near, "Why": [grounds, study.notes]}
        if twin:
            sections["The nearest one, beside the log"] = [
                twin_report.waits_plot(twin),
                twin_report.waits_by(twin, "part"),
            ]
            sections |= twin_report.idle_sections(twin)
        write_page(page, title, sections)
        return page
    change = study.recommended
    sections = {headline: [" ".join(answer), grounds, welfare_plot(study)], **near}
    if change != base:
        sections[f"Who gains and who loses under {change}"] = [
            "A job's delay is the time from ready to finished, less its own run. Dollars are the value delivered, "
            "after what a team pays and its share of what is paid back.",
            _winners_table(study, change),
        ]
    sections |= {
        "What this rests on": [_assumptions(study), *_about_the_twin(study)],
        "If the assumptions are wrong": [*_about_sizes(study), _variations_table(study)],
        "Every mechanism": [
            mechanisms_table(study),
            "Utilisation is measured while jobs arrive. Slowdown is a job's time from ready to its end, over its run "
            f"time (at least {SHORTEST_S / 60:g} minutes). The nearer the worst team's mean is to 1, the fairer.",
            [f"{name}: {description(name)}" for name in study.mechanisms if name in MECHANISMS],
            f"Each team's dollars against {base}:",
            gains_table(study),
        ],
        "If one team games the system": [
            f"{next(iter(labels.values()))} does this alone, in one draw. A squatter keeps idle jobs in the queue, and "
            "swaps its real ones in for those that are running.",
            _gaming_table(study),
        ],
    }
    sections |= {f"Team: {label}": [_table(study, seat, BY_TEAM)] for seat, label in labels.items()}
    write_page(page, title, sections)
    return page
