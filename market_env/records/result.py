"""An episode's outcome as tidy tables, in memory and on disk."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from market_env.clearing.registry import CUSTOM
from market_env.clearing.resolving import MechanismLike, under
from market_env.core.frozen import from_json
from market_env.engine.episode import Episode
from market_env.engine.game import ENV_VERSION, Game
from market_env.orders import Order, checked
from market_env.plots.numbers import money
from market_env.plots.page import notebook_html
from market_env.records import billing, focus
from market_env.records.days import TickStory, tick_story
from market_env.records.folder import RECORD, read_tables, write_record
from market_env.records.recording import COLUMNS, Rows
from market_env.records.stories import JobStory, SeatStory, Storyteller
from market_env.records.summary import summarise
from market_env.serving.backend import Backend
from scenarios.errors import InputError, unknown
from scenarios.files import parse_json, read_text
from scenarios.parsing import validate
from scenarios.randomness import Redraws
from scenarios.schema.base import Model
from scenarios.schema.scenario import Scenario

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from matplotlib.figure import Figure


def older_rules(env_version: int) -> str:
    """Why something stored under that version cannot be replayed."""
    return (
        f"it was played under older rules (environment version {env_version}, now {ENV_VERSION}), and the rules have "
        "changed since; its stored results still open, but only the release that made it can replay it"
    )


class StoredSeating(Model):
    """Who had a seat from some tick on. `script` is None for a user's own strategy, which a record does not hold."""

    tick: int
    seat: str
    name: str
    script: str | None
    params: dict[str, float]  # all that it played with, the tuned ones too


class _Record(Model):
    version: Literal[1, 2, 3, 4]
    seatings: list[StoredSeating] = Field(default_factory=list)
    references: dict[str, float] = Field(default_factory=dict)
    digests: dict[str, str] = Field(default_factory=dict)
    env_version: int
    seed: int
    summary: dict[str, Any]
    scenario: Scenario


class Result:
    """An episode's outcome, as `agents.play`, `Match.result` and `Result.load` give it.

    `summary` is a dict, and each of these is a DataFrame: seats, jobs, market, holdings, positions, bids, forwards,
    runs, placements, causes, notes, ledger, orders, messages, serving and nodes. Money is in dollars and prices in
    dollars per GPU-hour, unless a column's name gives another unit.
    """

    def __init__(self, scenario: Scenario, summary: dict[str, Any], rows: Rows) -> None:
        self.scenario = scenario
        self.summary = summary
        self._rows = rows
        self._tables: dict[str, pd.DataFrame] = {}
        self.env_version = ENV_VERSION
        self.seatings: list[StoredSeating] = []  # none before format 4
        self.references: dict[str, float] = {}  # the known answers, if it is one of the games as bundled
        self.players: dict[str, Any] = {}  # the recipe of each of those, and the serving backend, unless it was stored

    def __getattr__(self, name: str) -> "pd.DataFrame":
        if name not in COLUMNS:
            raise AttributeError(unknown("table", name, COLUMNS))
        if name not in self._tables:
            import pandas as pd

            self._tables[name] = pd.DataFrame(self._rows.get(name, []), columns=list(COLUMNS[name]))
        return self._tables[name]

    def rows(self, table: str) -> list[dict[str, Any]]:
        """A table as plain dicts."""
        rows = self._rows[table] if table in self._rows else getattr(self, table).itertuples(index=False)
        return [dict(zip(COLUMNS[table], row)) for row in rows]

    def __getstate__(self) -> dict[str, Any]:
        """Without its players, which may be classes that another process cannot find."""
        return vars(self) | {"players": {}}

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *COLUMNS]

    def __repr__(self) -> str:
        summary = self.summary
        jobs = self.summary["jobs"]
        return (
            f"{summary['scenario']}, seed {summary['seed']}, {summary['mechanism']}: "
            f"welfare {money(summary['welfare'], 2)}, mean price ${summary['mean_price']:.2f}, "
            f"utilisation {summary['utilization']:.0%}; of {jobs['total']:,} jobs ({jobs['gpu_hours']:,.1f} GPU-hours) "
            f"{jobs['completed']:,} completed, {jobs['missed']:,} missed, {jobs['unfinished']:,} unfinished"
        )

    def _repr_html_(self) -> str:
        seats = self.seats[["seat", "label", "strategy", "reward", "spent", "gpu_hours", "bankrupt"]]
        return notebook_html(repr(self), seats)

    def job_graph(self, seat: str | None = None) -> "nx.DiGraph[str]":
        """Edges run from a job to those that wait for it. Nodes carry the job's row."""
        import networkx as nx

        if seat is not None and seat not in self.scenario.seats:
            raise InputError(unknown("seat", seat, self.scenario.seats))
        graph: nx.DiGraph[str] = nx.DiGraph()
        jobs = [job for job in self.rows("jobs") if seat in (None, job["seat"])]
        graph.add_nodes_from((job["job"], job) for job in jobs)
        graph.add_edges_from((parent, job["job"]) for job in jobs for parent in job["depends_on"] if parent in graph)
        return graph

    def why(self, name: str, tick: int | None = None) -> JobStory | SeatStory | TickStory:
        """Explain a job or a seat, in plain sentences.

        Args:
            name: A job's or a seat's.
            tick: For a seat, one tick: its orders, what came of each, and its ledger.

        Returns:
            A job's story, or a seat's reward in parts, with what its missed jobs lost by cause.

        Raises:
            InputError: For an unknown name or tick.
        """
        if tick is not None:
            return tick_story(self, name, tick)
        teller = Storyteller(self)
        return teller.seat_story(name) if name in self.scenario.seats else teller.job_story(name)

    # The next three are built on parts that stand above this one, so they are imported when they are called.
    def watch(self, other: "Result | None" = None, *, tick: int = 0, seat: str = "", job: str = "") -> Any:
        """A viewer, for a notebook. With `other`, the two side by side. Its `save(path)` writes it as one page."""
        from market_env.viewer.widget import Viewer

        return Viewer(self, other, tick=tick, seat=seat, job=job)

    def at(self, tick: int, seats: Mapping[str, Any] | None = None, **options: Any) -> Any:
        """A live `Match`, as this episode stood when that tick opened. See `agents.analysis.branching.match_at`."""
        from agents.analysis.branching import match_at

        return match_at(self, tick, seats, **options)

    def what_if(self, tick: int, **changes: Any) -> Any:
        """What other `orders` or `seats` from that tick would gain, over many futures. See `agents.what_if`."""
        from agents.analysis.branching import what_if

        return what_if(self.at(tick), **changes)

    def showback(self) -> "pd.DataFrame":
        """What each team used, cost and delivered, in dollars. An owner's own line holds the shared bills."""
        import pandas as pd

        return pd.DataFrame(billing.showback_rows(self.rows("seats")), columns=list(billing.SHOWBACK))

    def focus(self) -> "pd.DataFrame":
        """The episode's charges in the columns of FOCUS 1.0."""
        return focus.focus(self.scenario, self.seats, self.ledger, self.positions, self.market)

    def plot(self, kind: str = "market", **options: Any) -> "Figure":
        """market, auction (tick=), forward_curve, depth (tick=), positions, gantt (seat=), graph (seat=), serving,
        heat, budget, notes (seat=), money (seat=) or day (seat=).
        """
        from market_env.plots.episode import PLOTS

        if kind not in PLOTS:
            raise InputError(unknown("plot", kind, PLOTS))
        return PLOTS[kind](self, **options)

    def save(self, folder: str | Path) -> Path | None:
        """Parquet tables, and record.json with the format version, the resolved scenario and the seed.

        A different episode that was there is kept in a subfolder, which is returned.
        """
        record = {"version": 4, "env_version": self.env_version, "seed": self.summary["seed"], "summary": self.summary}
        record["seatings"] = [seating.model_dump() for seating in self.seatings]
        record["references"] = self.references
        scenario = self.scenario.model_dump(mode="json", exclude={"jobs"})
        scenario["jobs"] = [job.model_dump(mode="json", exclude_defaults=True) for job in self.scenario.jobs]
        tables = {name: getattr(self, name) for name in COLUMNS}
        return write_record(Path(folder), record | {"scenario": scenario}, tables)

    @classmethod
    def load(cls, folder: str | Path) -> "Result":
        """Raises if a table has changed, or belongs to another episode."""
        path = Path(folder) / RECORD
        record = validate(_Record, parse_json(read_text(path), path), str(path))
        result = cls(record.scenario, record.summary | {"seed": record.seed}, {})
        result.env_version = record.env_version
        result.seatings = record.seatings
        result.references = record.references
        result._tables = read_tables(Path(folder), record.version, record.digests)
        # Format 1 has no digests, but its tables must at least add up to its summary.
        if not record.digests:
            for table in ("seats", "holdings"):
                for seat, reward in getattr(result, table).groupby("seat").reward.sum().items():
                    if abs(record.summary.get("seats", {}).get(seat, {}).get("reward", reward) - reward) > 1e-3:
                        raise InputError(
                            f"{path.with_name(f'{table}.parquet')}: it is of another episode than {RECORD}"
                        )
        return result

    def replay(
        self, mechanism: MechanismLike = None, serving_backend: Callable[[], Backend] | None = None
    ) -> dict[str, Any]:
        """Play the recorded orders again and return the summary, which should equal this one's.

        Raises if it was recorded under older rules, and today's give another result.
        """
        episode = Episode(
            Game(self.scenario_under(mechanism), self.summary["seed"], serving_backend, False, self.redraws())
        )
        for orders in self.given_orders():
            episode.step(list(orders.values()))
        again = summarise(episode.game, dict(zip(self.seats.seat, self.seats.strategy)))
        if self.env_version != ENV_VERSION and not self.agrees_with(again):
            raise InputError(older_rules(self.env_version))
        return again

    def scenario_under(self, mechanism: MechanismLike) -> Scenario:
        """Its scenario, ready to play again. Raises InputError if that needs a mechanism that is not given."""
        scenario = under(self.scenario, mechanism)
        if self.summary.get("mechanism") == CUSTOM and mechanism is None and scenario.own_mechanism is None:
            raise InputError("it was played under a custom mechanism; give that mechanism again")
        return scenario

    def redraws(self) -> Redraws:
        """Where a fork drew afresh, as (tick, seed) pairs."""
        return tuple((tick, seed) for tick, seed in self.summary.get("redraws", ()))

    def given_orders(self) -> list[dict[str, list[Order]]]:
        """Every seat's orders, by tick."""
        given: list[dict[str, list[Order]]] = [
            {seat: [] for seat in self.scenario.seats} for _ in range(self.summary.get("ticks", 0))
        ]
        for tick, seat, order in zip(self.orders.tick, self.orders.seat, self.orders.order):
            given[tick][seat] += checked(from_json(parse_json(order, "orders.parquet")))
        return given

    def agrees_with(self, summary: Mapping[str, Any]) -> bool:
        """Whether another summary has this one's outcome. It may hold more figures, from a later release."""
        seats = self.summary.get("seats", {})
        same_seats = all(
            summary["seats"][seat].get(key) == outcome[key] for seat, outcome in seats.items() for key in outcome
        )
        return same_seats and all(summary[key] == self.summary.get(key) for key in ("welfare", "mean_price", "jobs"))
