"""For TRL's `environment_factory`, which makes each public method but `reset` and `get_reward` a tool."""

from typing import Any

from agents.llm.order_json import TOOL_SHAPE
from agents.llm.tasks import FIRST_TASK, TaskEpisode
from scenarios.errors import InputError


class MarketTools:
    """A task as the tools of TRL's GRPOTrainer. It takes no arguments: a dataset's row gives `task_id` and `seed`."""

    def reset(self, task_id: str | None = None, seed: int = 0, **other_columns: Any) -> str:
        """Begin an episode, and return the briefing and the first view."""
        misnamed = [column for column in other_columns if column.lower().startswith("task")]
        if task_id is None and misnamed:
            raise InputError(f"the task is named by task_id, and not by {misnamed[0]}")
        self._episode = TaskEpisode(FIRST_TASK if task_id is None else task_id, seed, TOOL_SHAPE)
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
        """The score, or 0 until the episode has ended."""
        return self._episode.score or 0.0
