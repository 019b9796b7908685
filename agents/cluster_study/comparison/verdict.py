"""A comparison's answer, in plain sentences."""

from agents.cluster_study.comparison.outcome import ALL, MOST_NAMED
from agents.cluster_study.comparison.study import CLEAR_LEAD, Comparison
from agents.cluster_study.comparison.variants import AS_ASSUMED, VALUES
from agents.cluster_study.twin.near_misses import lacking, what_would_settle
from agents.cluster_study.twin.policies import in_words
from market_env.plots.numbers import money

PLAIN_NAMES = {
    "uniform": "an auction in which all winners pay one price",
    "pay_as_bid": "an auction in which each winner pays its bid",
    "vcg": "an auction in which each pays what it costs the others",
    "proportional": "sharing in proportion to bids",
    "posted_price": "one fixed price",
    "quota": "fixed quotas",
    "quota_borrow": "quotas that lend out idle GPUs",
    "fair_share": "giving free GPUs to whoever has used least",
    "fifo": "first come, first served",
    "backfill": "first come, first served, with backfill",
    "multifactor": "fair-share priorities",
}
LONGER_H = 1 / 60  # a team waits longer if its mean delay rises by this, and by a twentieth


def plainly(mechanism: str) -> str:
    """What it is, and then its name, unless that has been said."""
    words = PLAIN_NAMES.get(mechanism, mechanism)
    return words if words.endswith(mechanism) else f"{words} ({mechanism})"


def verdict(study: Comparison) -> str:
    """The answer, and what it turns on."""
    answer, grounds = verdict_sentences(study)
    return " ".join(answer + grounds)


def verdict_sentences(study: Comparison) -> tuple[list[str], list[str]]:
    """The answer, whose first sentence is its headline, and then how sure it is."""
    market, other = study.best(priced=True), study.best(priced=False)
    if study.has_no_verdict:
        return _no_verdict(study)
    if market is None or other is None:
        headline = f"{market or other} delivers most. Compare a market with a way without prices for a verdict."
        return [headline, *_never_ran(study)], []
    answer = [_headline(study), *_leads(study, market, other), *_waits(study, market), *_never_ran(study)]
    return answer, _doubts(study)


def _no_verdict(study: Comparison) -> tuple[list[str], list[str]]:
    if study.twin is None:
        settings = ", ".join(study.scenario.site.not_modelled)
        return ["There is no verdict.", f"These settings would change the waits, and are not modelled: {settings}."], []
    if not study.near_leads:
        why = lacking(study.near_twins) or "Compare a market with a way without prices, to try the nearest ones."
        headline = "There is no verdict, because no simulation of your cluster gives the waits in your log."
        return [headline, *([] if study.scenario.site.not_modelled else [why])], study.twin.reasons
    leads = [lead.mean() for lead in study.near_leads]
    return [
        "There is no verdict, because the nearest simulations of your cluster disagree.",
        f"On them a market gains from {min(leads):+z.1f}% to {max(leads):+z.1f}% of what the jobs are worth, and a "
        f"change needs a sure {CLEAR_LEAD:g}%.",
        what_would_settle(study.near_twins, study.near_answers()),
    ], study.twin.reasons


def _headline(study: Comparison) -> str:
    if study.market_wins and study.turns_on():
        return "A market would do better on this log, but only under some assumptions."
    if study.market_wins:
        return "A market would do better on this log."
    no_market = f"no market is clearly better by {CLEAR_LEAD:g}% or more"
    if study.recommended != study.today:
        return f"Use {plainly(study.recommended)}, which needs no prices: {no_market}."
    has_quotas = any(seat.quota is not None for seat in study.scenario.seats.values())
    kept = "quotas" if has_quotas and not study.resolved[study.recommended].traits.queues else "scheduler"
    return f"Keep your {kept}: {no_market}."


def _leads(study: Comparison, market: str, other: str) -> list[str]:
    low, high = study.lead_range()
    rival = "today's scheduler" if other == study.today else f"the best way without prices, {plainly(other)}"
    if study.twin_fits:
        lead = study.market_lead().mean()
        welfare = study.by_seed("welfare").mean()
        dollars = welfare[market] - welfare[other]
        sentences = [
            f"The best market is {plainly(market)}. It delivers work worth {money(abs(dollars))} "
            f"{'less' if dollars < 0 else 'more'} than {rival}. That is {lead:+z.1f}% of the jobs' full value (95% "
            f"interval {low:+z.1f} to {high:+z.1f})."
        ]
        if lead >= CLEAR_LEAD and not study.market_wins:
            sentences.append("That could be chance, or the simulation's error; more --seeds may settle it.")
    else:
        sentences = [
            f"The best market is {plainly(market)}. It changes the work that is delivered by {low:+z.1f}% to "
            f"{high:+z.1f}% of the jobs' full value, against {rival}."
        ]
    if other != study.reference:
        gains = study.leads_without_prices()
        span = " to ".join(dict.fromkeys(f"{gain:+z.1f}%" for gain in (min(gains), max(gains))))
        sentences.append(f"Going from today's {study.reference} to {other} would itself change it by {span}.")
    return sentences


def _waits(study: Comparison, market: str) -> list[str]:
    """Under what it recommends, or if that is no change, under the market that it advises against."""
    base = study.reference
    change = market if study.recommended == base else study.recommended
    if study.by_seed("never_ran")[[base, change]].any(axis=None):  # such a job has no true delay
        return []
    before, after = study.by_seed("wait_h").mean()[[base, change]]
    rise = f" ({after / before - 1:+z.0%})" if before >= LONGER_H else ""
    when = "today" if base == study.today else f"under {base}"
    sentences = [f"The mean delay is {before:.2f} h {when}, and would be {after:.2f} h under {change}{rise}."]
    if not study.twin_fits and study.twin:
        recorded_h = study.twin.agreement.recorded["mean_wait_s"] / 3600
        sentences.append(f"Both are simulated; the mean wait in your log is {recorded_h:.2f} h.")
    if change != study.recommended:
        return sentences
    longer = []
    for seat, label in study.teams.items():
        before, after = study.by_seed("wait_h", seat).mean()[[base, change]]
        if after - before > max(LONGER_H, before / 20):
            longer.append((after - before, f"{label} ({before:.2f} h to {after:.2f} h)"))
    named = ", ".join(words for _, words in sorted(longer, reverse=True)[:MOST_NAMED])
    if len(longer) > MOST_NAMED:
        return [*sentences, f"{len(longer)} teams would wait longer, and most of all {named}."]
    return [*sentences, f"These teams would wait longer: {named}." if longer else "No team would wait notably longer."]


def _never_ran(study: Comparison) -> list[str]:
    overall = study.rows[(study.rows.team == ALL) & (study.rows.variant == AS_ASSUMED)]
    sentences = []
    for mechanism in study.mechanisms:
        worst = overall[overall.mechanism == mechanism].nlargest(1, "never_ran").iloc[0]
        if worst.never_ran:
            count = "1 job never runs" if worst.never_ran == 1 else f"{worst.never_ran:,.0f} jobs never run"
            first = "among them " if worst.never_ran > MOST_NAMED else ""
            sentences.append(f"{count} under {mechanism}: {first}{worst.never_ran_jobs}.")
    return sentences


def _doubts(study: Comparison) -> list[str]:
    turns = study.turns_on()
    sentences = [f"The answer turns on {about}: {', '.join(cases)}." for about, cases in turns.items()]
    if not turns:
        sentences.append("The answer is the same under every variation of the assumptions that was tried.")
    for policy in study.alike_policies:
        lead = study.lead_over_alike(policy).mean()
        sentences.append(f"Against {in_words(policy)}, which fits the log as well, the lead is {lead:+z.1f}%.")
    if study.market_wins:
        sentences.append(f"If all jobs were worth the same, it would be {study.market_lead(VALUES[0]).mean():+z.1f}%.")
    if study.twin is None:
        return [*sentences, "No recorded waits were checked."]
    if study.twin_fits:
        return [
            *sentences,
            f"The simulated mean wait is up to {study.twin.error:.0%} off, and the intervals allow for that.",
        ]
    return [
        *sentences,
        f"No simulation gives your log's waits exactly. The {len(study.near_twins)} nearest, which lie on both sides "
        "of them, agree on this answer.",
    ]
