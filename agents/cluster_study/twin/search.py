"""Tries twins of several policies and sizes, and keeps how near each comes to the recorded waits."""

from dataclasses import dataclass
from functools import partial

from agents.cluster_study.twin.agreement import MOST_OVERFULL, Agreement
from agents.cluster_study.twin.policies import POLICIES, under_policy
from agents.cluster_study.twin.recorded import recorded_jobs
from agents.cluster_study.twin.replaying import Packed, changed, job_rows, replay, with_site, with_sizes
from agents.cluster_study.twin.twin import TICK_S
from agents.workers import Workers
from market_env.core.collector import collector_paused
from scenarios.schema.scenario import Scenario
from scenarios.schema.site import Limit

SEARCH_TICK_S = 30.0  # for long logs, where it saves time and moves no figure that is compared
LONG_LOG_JOBS = 5000
AS_IT_IS = ""  # in place of a policy: the scenario's own


@dataclass(frozen=True)
class Candidate:
    """One twin that is tried."""

    policy: str
    nodes: int
    limits: tuple[Limit, ...] = ()

    def applied(self, scenario: Scenario) -> Scenario:
        """To the scenario that the search began with."""
        sized = with_sizes(scenario, self.nodes / scenario.node_count)
        limited = with_site(sized, limits=self.limits)
        return limited if self.policy == AS_IT_IS else under_policy(limited, self.policy)


@collector_paused()
def _agreement(packed: Packed, tick_s: float, split_s: float, candidate: Candidate) -> Agreement:
    scenario = candidate.applied(packed.scenario)
    jobs = job_rows(replay(scenario, packed.plans, tick_s))
    return Agreement.of(jobs[jobs.ready_s < split_s], sum(scenario.pools.values()))


class Search:
    """Every candidate that has been tried on the jobs that come before `split_s`."""

    def __init__(self, scenario: Scenario, split_s: float, workers: Workers) -> None:
        jobs = recorded_jobs(scenario)
        # A later job can pass an earlier one that is still waiting, so those that come meanwhile are played too.
        until_s = float(jobs[jobs.ready_s < split_s].start_s.quantile(0.999))
        played = [job for job in scenario.jobs if job.arrival_s <= max(split_s, until_s)]
        has_edges = any(job.depends_on for job in scenario.jobs)
        earlier = scenario if has_edges else changed(scenario, jobs=tuple(played))
        tick_s = SEARCH_TICK_S if len(earlier.jobs) > LONG_LOG_JOBS else TICK_S
        self.play = partial(_agreement, Packed.of(earlier), tick_s, split_s)
        self.workers = workers
        self.tried: dict[Candidate, Agreement] = {}

    def attempt(self, candidates: list[Candidate]) -> None:
        """Those that are new."""
        new = [candidate for candidate in dict.fromkeys(candidates) if candidate not in self.tried]
        self.tried |= dict(zip(new, self.workers.map(self.play, new)))

    def bisect(self, policies: list[str], counts: range, limits: tuple[Limit, ...]) -> None:
        """For each policy, towards the count of nodes that gives the recorded mean wait."""
        untried = dict.fromkeys(policies, counts)
        while any(untried.values()):
            middles = [
                Candidate(policy, left[(len(left) - 1) // 2], limits) for policy, left in untried.items() if left
            ]
            self.attempt(middles)
            for candidate in middles:
                agreement = self.tried[candidate]
                left = untried[candidate.policy]
                waits_too_long = agreement.simulated["mean_wait_s"] > agreement.recorded["mean_wait_s"] + TICK_S
                if waits_too_long or agreement.overfull > MOST_OVERFULL:
                    untried[candidate.policy] = range(candidate.nodes + 1, left.stop)
                else:
                    untried[candidate.policy] = range(left.start, candidate.nodes)

    def ranked(self) -> list[Candidate]:
        """The nearest first. Among equally near ones, the fewest limits, the plainest policy and the fewest nodes."""

        def order(candidate: Candidate) -> tuple[float, int, int, int]:
            distance = round(self.tried[candidate].distance, 4)
            return distance, len(candidate.limits), [AS_IT_IS, *POLICIES].index(candidate.policy), candidate.nodes

        return sorted(self.tried, key=order)
