"""Workers on a Ray cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from agents.learning.ray_start import ray_session
from agents.workers import Registered, Workers


class RayWorkers(Workers):
    """`address` is a cluster's, or `ray_start.LOCAL` for a new one on this machine."""

    def __init__(self, count: int | None, address: str) -> None:
        super().__init__(count)
        self.address = address

    def __enter__(self) -> Self:
        self._ray = self._open.enter_context(ray_session(self.address, self.count))
        return self

    def _submitter(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        registered = Registered.here()

        def work(task: Any) -> Any:
            registered.install()
            return function(task)

        remote = self._ray.remote(work)
        return lambda task: remote.remote(task).future()


class RunnerWorkers(Workers):
    """An algorithm's env runners, or without any, this process."""

    def __init__(self, group: Any) -> None:
        super().__init__(max(group.num_healthy_remote_workers(), 1))
        self.group = group

    def map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        """Results in order. The tasks of a runner that fails are done here."""
        listed = list(tasks)
        done: dict[int, Any] = {}
        if runners := self.group.healthy_worker_ids():
            shares = [dict(list(enumerate(listed))[first :: len(runners)]) for first in range(len(runners))]
            work = [lambda _, share=share: {at: function(task) for at, task in share.items()} for share in shares]
            for results in self.group.foreach_env_runner(work, local_env_runner=False, remote_worker_ids=runners):
                done |= results
        return (done[at] if at in done else function(task) for at, task in enumerate(listed))


def workers_at(count: int | None, address: str | None) -> Workers:
    """On the Ray cluster at that address, or without one, in local processes."""
    return RayWorkers(count, address) if address else Workers(count)
