"""Workers on a Ray cluster."""

from collections.abc import Callable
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


def workers_at(count: int | None, address: str | None) -> Workers:
    """On the Ray cluster at that address, or without one, in local processes."""
    return RayWorkers(count, address) if address else Workers(count)
