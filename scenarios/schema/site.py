"""A cluster's own scheduling policy, as Slurm describes one. Only `fifo`, `backfill` and `multifactor` read it."""

from typing import Self

from pydantic import Field, model_validator

from scenarios.schema.base import Amount, Count, Map, Model, Positive, Range, ReadOnly
from scenarios.units import WEEK_S


class Association(Model):
    """An account, or with `user` one user in it. Those not listed lie under the root, with one share."""

    account: str = Field(description="Its name")
    user: str = Field("", description="Makes it a user's association with that account")
    parent: str = Field("root", description="An account's own account")
    partition: str = Field("", description="Makes a user's association hold only there")
    shares: Amount = Field(1.0, description="Against its siblings'")
    uses_parents_share: bool = Field(False, description="Slurm's `Fairshare=parent`")
    max_gpus: Amount | None = Field(None, description="For all its running jobs and those beneath it")
    max_job_gpus: Amount | None = Field(None, description="For one job; a larger one never starts")
    max_jobs: Amount | None = Field(None, description="Running at once, of its own and beneath it")
    max_user_jobs: Amount | None = Field(None, description="Running at once, for each user beneath it")


class Qos(Model):
    """A class of service. Its `max_gpus`, `max_jobs` and limits on a user's jobs replace those of associations."""

    priority: Amount = Field(0.0, description="Counts as a share of the highest")
    preempts: tuple[str, ...] = Field((), description="The classes whose running jobs it may stop")
    cancelled: bool = Field(False, description="Its own jobs end when they are stopped, and do not queue again")
    max_gpus: Amount | None = Field(None, description="For all its running jobs")
    max_user_gpus: Amount | None = Field(None, description="For one user's")
    max_account_gpus: Amount | None = Field(None, description="For one account's")
    max_job_gpus: Amount | None = Field(None, description="For one job")
    max_jobs: Amount | None = Field(None, description="Running at once, in all")
    max_user_jobs: Amount | None = Field(None, description="Running at once, for one user")
    max_account_jobs: Amount | None = Field(None, description="Running at once, for one account")


class Limit(Model):
    """A cap on the running jobs that match it. A name that is left empty matches any, and `*` counts each apart."""

    user: str = Field("", description="Whose jobs")
    account: str = Field("", description="Which account's")
    partition: str = Field("", description="Which partition's")
    max_gpus: Amount | None = Field(None, description="That they hold at once")
    max_jobs: Amount | None = Field(None, description="That run at once")


class NearMiss(Model):
    """A twin that does not fit its log either, but comes near. It is the scenario with these changes."""

    policy: str = Field("", description="One of those that `fit` tries; empty keeps the scenario's")
    size_share: Positive = Field(1.0, le=10, description="Of the scenario's nodes")


class Site(Model):
    """Limits hold under all three schedulers, and the weights under `multifactor`."""

    associations: tuple[Association, ...] = Field((), description="The tree of accounts and users")
    qos: Map[str, Qos] = Field(default_factory=ReadOnly, description="By name")
    partition_qos: Map[str, str] = Field(
        default_factory=ReadOnly, description="By partition, the QOS whose limits come before a job's own"
    )
    limits: tuple[Limit, ...] = Field((), description="Other caps, such as `fit` finds in a log")
    age_weight: Amount = Field(1000.0, description="Of time waited, over `max_age_s`")
    fair_share_weight: Amount = Field(10000.0, description="Of the Fair Tree rank")
    qos_weight: Amount = Field(10000.0, description="Of the class's priority")
    size_weight: Amount = Field(0.0, description="Of the job's share of the pool")
    max_age_s: Positive = Field(WEEK_S, description="At which the age factor is 1")
    half_life_s: Amount = Field(WEEK_S, description="Of past use; 0 forgets nothing")
    period_s: Positive = Field(300.0, description="Between updates of the priorities")
    backfills: bool = Field(True, description="Whether `multifactor` lets later jobs pass one that is blocked")
    reserves: bool = Field(True, description="Whether they must leave its start alone; if not, it is first fit")
    reserves_whole_nodes: bool = Field(
        False, description="A kept start keeps its nodes whole, as Slurm's backfill does"
    )
    reservations: Count = Field(1, description="How many blocked jobs have their start kept")
    window_s: Positive | None = Field(None, description="A start that is further off than this is not kept")
    depth: Count = Field(500, description="Waiting jobs that are looked at behind the blocked one")
    whole_nodes: bool = Field(False, description="A job on several nodes takes them whole")
    outages: tuple[Range, ...] = Field((), description="[from, to] seconds in which no job starts")
    not_modelled: tuple[str, ...] = Field((), description="The site's settings that would change its waits")
    alike_policies: tuple[str, ...] = Field((), description="Others that `fit` found to fit the log as well")
    near_misses: tuple[NearMiss, ...] = Field(
        (), max_length=8, description="If it does not fit: `fit`'s nearest others"
    )

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        parents = {
            association.account: association.parent
            for association in self.associations
            if not association.user and association.account != "root"
        }
        for account in parents:
            above, steps = account, 0
            while above in parents:
                above = parents[above]
                steps = steps + 1
                if steps > 50:
                    raise ValueError(f"associations: the accounts above {account!r} form a circle, or pass 50 levels")
        return self
