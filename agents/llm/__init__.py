"""Language models as players: text views, JSON orders, scored tasks, a server and a strategy."""

from agents.llm.briefing import briefing
from agents.llm.order_json import order_schema, read_orders
from agents.llm.player import Llm
from agents.llm.tasks import TASKS, TaskEpisode
from agents.llm.text import text_view
from agents.llm.trl import MarketTools

__all__ = ["TASKS", "Llm", "MarketTools", "TaskEpisode", "briefing", "order_schema", "read_orders", "text_view"]
