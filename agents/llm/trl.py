"""For TRL's `environment_factory`, which makes each public method but `reset` and `get_reward` a tool."""

from typing import Any

from agents.llm.tasks import TaskEpisode
from scenarios.errors import InputError


class MarketTools:
    """A row of the dataset gives `task_id` and `seed`."""

    def reset(self, task_id: str = "buying_easy", seed: int = 0, **_: Any) -> str:
        self._episode = TaskEpisode(task_id, seed)
        return self._episode.text

    def give_orders(self, orders: list[dict[str, Any]]) -> str:
        """Give this tick's orders. Call it once for each tick, until it gives the score.

        Args:
            orders: Each is an object with a "type" and that order's arguments. An empty list does nothing.

        Returns:
            The next view, or the score.
        """
        try:
            self._episode.step(orders)
        except InputError as error:
            return str(error)
        return self._episode.text

    def get_reward(self) -> float:
        return self._episode.score or 0.0
