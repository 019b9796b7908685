"""Why a job ended as it did, and where a seat's reward came from, told from the record."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

from market_env.plots.numbers import money
from market_env.plots.page import notebook_html
from market_env.plots.tables import Tables
from market_env.records.billing import dollars_by_kind
from market_env.records.lost_time import lost_seconds
from market_env.records.wording import KIND_WORDS, count, span
from scenarios.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
# Each completes "It ...".
WORDING = {
    "waited_for_parent": "waited for a parent",
    "not_bid_for": "was not bid for",
    "held_back": "was held back by its own seat",
    "outbid": "was outbid",
    "could_not_afford": "was outbid, and its seat could not have paid a winning bid",
    "lost_auction": "lost the auction",
    "lost_lease": "lost the auction for a lease",
    "below_reserve": "was bid for below the reserve",
    "over_budget": "was refused for lack of budget",
    "refused": "had its order refused",
    "queued": "waited its turn in the queue",
    "did_not_fit": "did not fit in all the GPUs that were on sale",
    "no_room": "had its GPUs, but did not fit on the nodes",
    "waited_for_gpus": "waited for GPUs for part of a tick",
    "stopped": "lost work to stops, or time to starting up",
    "ran_slowly": "ran below its best speed",
    "too_late": "could no longer finish in time, and was left",
    "bankrupt": "was lost when its seat went bankrupt",
    "too_little_time": "had too little time from the start",
    "not_recorded": "is from a record that has no causes",
}


@dataclass(repr=False)
class JobStory:
    """`cause` is what cost a missed job most time, and empty for any other. `causes` has the job's rows."""

    job: str
    status: str
    cause: str
    sentences: list[str]
    causes: list[Row]

    def __repr__(self) -> str:
        return "\n".join(self.sentences)

    def _repr_html_(self) -> str:
        return notebook_html(self.sentences)


@dataclass(repr=False)
class SeatStory:
    """`parts` is its reward by kind of money, and adds up to `reward`. An owner's takes in its teams'.

    `dollars` is what its missed jobs were worth, with their penalties, by cause and largest first.
    """

    seat: str
    reward: float
    parts: dict[str, float]
    dollars: dict[str, float]
    jobs: dict[str, list[str]]  # likewise by cause

    @property
    def sentences(self) -> list[str]:
        """Its reward and each part of that, and then its missed jobs by cause."""
        sentences = [f"In all, {self.seat}'s reward was {money(self.reward, 2)}."]
        sentences += [f"{money(dollars, 2)}: {KIND_WORDS[kind]}." for kind, dollars in self.parts.items()]
        if self.dollars:
            missed = count(sum(map(len, self.jobs.values())), "missed job")
            sentences.append(f"It lost {money(sum(self.dollars.values()), 2)} in value and penalties on {missed}.")
        return sentences + [
            f"{money(dollars, 2)} on {count(len(self.jobs[cause]), 'job')}: "
            f"the job, or one before it, {WORDING[cause]}."
            for cause, dollars in self.dollars.items()
        ]

    def table(self) -> "pd.DataFrame":
        """A row for each cause."""
        import pandas as pd

        rows = [(cause, len(self.jobs[cause]), dollars) for cause, dollars in self.dollars.items()]
        return pd.DataFrame(rows, columns=["cause", "jobs", "dollars"])

    def __repr__(self) -> str:
        return "\n".join(self.sentences)

    def _repr_html_(self) -> str:
        return notebook_html(self.sentences)


def _ticks(rows: list[Row]) -> str:
    first, last = rows[0]["from_tick"], rows[-1]["to_tick"] - 1
    return f"In tick {first}" if first == last else f"In ticks {first} to {last}"


class Storyteller:
    """Holds one episode's tables by job, so that telling many stories is quick."""

    def __init__(self, tables: Tables) -> None:
        self.scenario = tables.scenario
        self.tick_s = tables.scenario.tick_s
        self.played_s = tables.summary.get("ticks", tables.scenario.ticks) * self.tick_s
        self.jobs = {job["job"]: job for job in tables.rows("jobs")}
        self.seats = {seat["seat"]: seat for seat in tables.rows("seats")}
        self.causes: dict[str, list[Row]] = defaultdict(list)
        for row in tables.rows("causes"):
            self.causes[row["job"]].append(row)
        self.has_causes = bool(self.causes)
        self.runs: dict[str, list[Row]] = defaultdict(list)
        for row in tables.rows("runs"):
            self.runs[row["job"]].append(row)
        self._before: dict[str, Counter[str]] = {}

    def seat_story(self, seat: str) -> SeatStory:
        """An owner's takes in its teams' jobs."""
        members = {name for name, row in self.seats.items() if seat in (name, row["owner"])}
        dollars: dict[str, float] = defaultdict(float)
        jobs: dict[str, list[str]] = defaultdict(list)
        for name, job in self.jobs.items():
            if job["seat"] in members and job["status"] == "missed" and job["ended_s"] >= 0:
                cause = self.main_cause(job)
                dollars[cause] += job["value"] * (1 + self.scenario.job_rules.miss_penalty)
                jobs[cause].append(name)
        parts = dollars_by_kind(self.seats.values(), seat)
        return SeatStory(
            seat,
            self.seats[seat]["reward"],
            parts,
            dict(sorted(dollars.items(), key=lambda item: -item[1])),
            dict(jobs),
        )

    def job_story(self, name: str) -> JobStory:
        """Raises InputError if there is no such job."""
        if name not in self.jobs:
            raise InputError(unknown("job or seat", name, [*self.seats, *self.jobs]))
        job = self.jobs[name]
        sentences = [
            f"{name} of {job['seat']} needs {count(job['gpus'], 'GPU')} for {span(job['duration_s'])}, and is worth "
            f"${job['value']:,.2f}. It arrives at {span(job['arrival_s'])}, and is due at {span(job['deadline_s'])}."
        ]
        for cause, rows in groupby(self.causes[name], key=lambda row: row["cause"]):
            sentences += self._sentences(job, cause, list(rows))
        sentences.append(self._ending(job))
        cause = self.main_cause(job) if job["status"] == "missed" else ""
        if cause:
            sentences.append(self._verdict(job, cause))
        return JobStory(name, job["status"], cause, sentences, self.causes[name])

    def _sentences(self, job: Row, cause: str, rows: list[Row]) -> list[str]:
        when = _ticks(rows)
        if cause == "stopped":
            return [f"{_ticks([row])} it {row['detail']}, and lost {span(row['lost_s'])} of work." for row in rows]
        if cause == "ran":
            return [f"{when} it ran on {self._places(job, rows)}."]
        if cause == "waited_for_parent":
            return [f"{when} it waited for {', '.join(job['depends_on'][:5])}."]
        if cause == "refused":
            return [f"{when} its order was refused: {rows[0]['detail']}."]
        sentence = f"{when} it {WORDING[cause]}"
        if cause in ("outbid", "could_not_afford"):
            nearest = min(rows, key=lambda row: row["to_win"] - row["bid"])
            at = f" It came nearest in tick {nearest['from_tick']}." if len(rows) > 1 else ""
            bid = f"It bid ${nearest['bid']:.2f} a GPU-hour for {nearest['pool']}"
            return [f"{sentence}.{at} {bid}, and ${nearest['to_win']:.2f} would have won."]
        if cause in ("lost_auction", "lost_lease", "below_reserve"):
            sentence += f", at up to ${max(row['bid'] for row in rows):.2f} a GPU-hour"
        return [f"{sentence}."]

    def _places(self, job: Row, rows: list[Row]) -> str:
        from_s, to_s = rows[0]["from_tick"] * self.tick_s, rows[-1]["to_tick"] * self.tick_s
        runs = [run for run in self.runs[job["job"]] if from_s <= run["from_s"] < to_s]
        places = [run["pool"] if run["node"] >= 0 else f"{run['pool']} in the cloud" for run in runs]
        return " and ".join(dict.fromkeys(places)) or "its GPUs"

    def _ending(self, job: Row) -> str:
        left_s = (job["duration_s"] - job["done_s"]) / job["best_speed"]
        if job["status"] == "completed":
            return f"It completed at {span(job['ended_s'])}, with {span(job['deadline_s'] - job['ended_s'])} to spare."
        if job["status"] != "missed":
            return f"At {span(self.played_s)} it is unfinished, with {span(left_s)} of work left."
        if left_s < 1e-6:
            return f"It missed: it finished {span(job['ended_s'] - job['deadline_s'])} late."
        missed_parents = [name for name in job["depends_on"] if self.jobs[name]["status"] == "missed"]
        if missed_parents:
            return f"It missed, since {missed_parents[0]} did."
        if self._went_bankrupt(job):
            return "It missed, since its seat was bankrupt."
        late_s = job["ended_s"] + left_s - job["deadline_s"]
        return f"It missed by at least {span(max(late_s, 0.0))}, with {span(left_s)} of work left."

    def _went_bankrupt(self, job: Row) -> bool:
        ended_early = job["ended_s"] < min(job["deadline_s"], self.played_s)
        return bool(self.seats[job["seat"]]["bankrupt"] and ended_early)

    def _verdict(self, job: Row, cause: str) -> str:
        if cause in ("bankrupt", "too_little_time", "not_recorded"):
            return f"The cause: it {WORDING[cause]}."
        seconds = self._lost_time(job)[cause]
        who = "it" if self.own_lost_time(job)[cause] >= seconds else "it, or a job before it,"
        return f"The main cause: {who} {WORDING[cause]}. That cost {span(seconds)}."

    def main_cause(self, job: Row) -> str:
        """What cost it most time, counting the jobs that it waited for."""
        if not self.has_causes:
            return "not_recorded"
        lost = self._lost_time(job)
        if self._went_bankrupt(job) and not any(self.jobs[name]["status"] == "missed" for name in job["depends_on"]):
            return "bankrupt"
        return lost.most_common(1)[0][0] if lost else "too_little_time"

    def _lost_time(self, job: Row) -> Counter[str]:
        """Seconds by cause. What its parents lost counts only while it could still have been on time."""
        waited_for = []
        earlier = job
        while len(earlier["depends_on"]) and earlier["job"] not in self._before:
            waited_for.append(earlier)
            earlier = self._last_parent(earlier)
        for later in reversed(waited_for):  # not by recursion, since chains can be thousands long
            parent = self._last_parent(later)
            self._before[later["job"]] = self._before.get(parent["job"], Counter()) + self.own_lost_time(
                parent, only_in_time=True
            )
        return self._before.get(job["job"], Counter()) + self.own_lost_time(job)

    def _last_parent(self, job: Row) -> Row:
        """One that never completed, or else the one that completed last."""
        parents = [self.jobs[name] for name in job["depends_on"]]
        return max(parents, key=lambda parent: (parent["status"] != "completed", parent["ended_s"], -parent["done_s"]))

    def own_lost_time(self, job: Row, only_in_time: bool = False) -> Counter[str]:
        """Seconds by cause. `only_in_time` stops counting once the jobs after it could no longer be on time."""
        if any(self.jobs[name]["status"] != "completed" for name in job["depends_on"]):
            return Counter()  # it was never ready
        causes = self.causes[job["job"]]
        until_s = job["ended_s"] if job["ended_s"] >= 0 else self.played_s
        if only_in_time:
            until_s = min([until_s] + [row["from_tick"] * self.tick_s for row in causes if not row["in_time"]])
        return lost_seconds(job, causes, self.runs[job["job"]], self.tick_s, until_s)
