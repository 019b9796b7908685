"""Keeps what each job's seat may know of it up to date."""

from market_env.engine.game import Game
from market_env.jobs.job import PENDING, RUNNING, STATUSES, Job
from market_env.views.live import LiveJob


def live_job(job: Job, game: Game, now_s: float) -> LiveJob:
    """The job's one record, as of now."""
    shown = job.shown
    if shown is None:
        shown = job.shown = _as_submitted(job, game)
    needs_s = job.needs_s(game.book.restart_s)
    shown.position = job.open_position
    shown.ready = job.parents_left == 0
    shown.deadline_in_s = job.deadline_s - now_s
    shown.slack_s = job.latest_finish_s - now_s - needs_s
    shown.value_per_gpu_hour = job.value_per_gpu_hour(now_s, game.tick_s, needs_s)
    shown.delays = job.delays
    if job.status != PENDING:
        _show_progress(shown, job, game)
    return shown


def _show_progress(shown: LiveJob, job: Job, game: Game) -> None:
    running = job.status == RUNNING
    outside = job.cloud_pool >= 0
    shown.status = STATUSES[RUNNING if outside else job.status]
    shown.remaining_s = job.remaining_s()
    shown.unsaved_s = job.done_s - job.checkpointed_s(game.book.checkpoint_s) if running or outside else 0.0
    shown.pool = game.pools[job.pool].name if running else ""
    shown.cloud_pool = game.pools[job.cloud_pool].name if outside else ""
    shown.interruptible = outside and job.interruptible


def _as_submitted(job: Job, game: Game) -> LiveJob:
    return LiveJob(
        name=job.name,
        kind=job.kind,
        status=STATUSES[PENDING],
        ready=False,
        gpus=job.gpus,
        remaining_s=job.duration_s,
        deadline_in_s=0.0,
        slack_s=0.0,
        value=job.value,
        value_per_gpu_hour=0.0,
        unsaved_s=0.0,
        priority=job.priority,
        delays=0,
        pool="",
        speeds=job.speeds,
        depends_on=game.book.parents_of(job),
        workflow=job.workflow_number,
    )
