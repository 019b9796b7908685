"""What a picture of an episode is drawn from."""

from typing import TYPE_CHECKING, Any, Protocol

from scenarios.schema.scenario import Scenario

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


class Tables(Protocol):
    """A scenario, a summary, and the episode's tables as attributes. A Result is one."""

    scenario: Scenario
    summary: dict[str, Any]

    def __getattr__(self, name: str) -> "pd.DataFrame": ...

    def rows(self, table: str) -> list[dict[str, Any]]: ...

    def job_graph(self, seat: str | None = None) -> "nx.DiGraph[str]": ...
