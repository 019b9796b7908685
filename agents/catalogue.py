"""From a STRATEGY as users write it (a name, a Python file or a policy file, with parameters) to a player."""

import copy
import glob
import hashlib
import inspect
import pkgutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from agents.own_files import files_beside, read_all
from agents.policies.policy import Policy
from agents.strategy import Strategy
from agents.strategy_file import FileStrategy, strategy_in
from agents.tuned import tuned_params
from market_env.user_code import MAX_SOURCE_BYTES, describe_failure, lines_in, read_code
from scenarios.errors import InputError, unknown
from scenarios.files import write_atomically
from scenarios.schema.scenario import ROLES, role_of

SCRIPTED = Path(__file__).parent / "scripted"
# The scripts that keep no view, read no messages or announced work, and return a list.
TAKE_LIVE_VIEWS = (
    "adaptive", "autoscaler", "budget_guard", "commitment_planner", "cost_cutter", "cost_sensitive", "defragmenter",
    "energy_saver", "equilibrium_bidder", "fixed_reserve", "forecaster", "hoarder", "market_maker", "merchant",
    "momentum", "noop", "pacing", "planner", "site_manager", "static_provisioner", "thermostat", "treasurer",
    "truthful", "urgent", "wholesaler",
)  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    """How to make a strategy. It holds no loaded code, so it can go to another process."""

    source: str | Callable[..., Strategy]  # a bundled name, a path or a class
    params: Mapping[str, float] = field(default_factory=dict)
    label: str = ""  # takes the place of the name below
    files: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)  # a copy of its file and that file's own

    @property
    def name(self) -> str:
        """For tables: its stem, and any parameters that were given."""
        if self.label:
            return self.label
        source = self.source
        base = Path(source).stem if isinstance(source, str) else getattr(source, "__name__", "custom")
        given = ",".join(f"{key}={value:g}" for key, value in self.params.items())
        return f"{base}:{given}" if given else base

    @property
    def is_code_file(self) -> bool:
        """Whether it is a user's Python file."""
        return isinstance(self.source, str) and self.source.lower().endswith(".py")

    @property
    def maker(self) -> Any:
        """The class or function that makes the strategy. Raises InputError if there is none."""
        source = self.source
        if not isinstance(source, str):
            return source
        if source in names():
            return _bundled(source)
        if source == "llm":  # not among the names, so that no scenario or default line-up reaches the network
            from agents.llm.player import Llm

            return Llm
        if not Path(source).suffix:
            raise InputError(unknown("strategy", source, names()))
        if self.is_code_file:
            return self._file(0).load()
        try:
            return _from_file(source, _revision(Path(source)))
        except OSError as error:
            raise InputError(f"{source}: {error.strerror}") from None

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles that it plays."""
        return _roles_of(self.maker)

    def revision(self) -> object:
        """Changes when its file does, or a helper or data file beside it."""
        if not isinstance(self.source, str) or not Path(self.source).is_file():
            return None
        path = Path(self.source)
        beside = [*path.parent.glob("*.py"), *path.parent.glob(f"{glob.escape(path.stem)}.*")]
        return _revision(path), {file.name: file.stat().st_mtime_ns for file in beside if file.exists()}

    def with_params(self, params: Mapping[str, float]) -> "Recipe":
        """A copy with these parameters over its own."""
        return replace(self, params={**self.params, **params}, label="")

    def settings(self, role: str, tuning: str) -> dict[str, float]:
        """Its own parameters, over a bundled script's tuned ones."""
        if not isinstance(self.source, str):
            return dict(self.params)
        return {**tuned_params(self.source, role, tuning), **self.params}

    def make(self, seat: str, tuning: str, seed: int) -> Strategy:
        """For the episode of that seed. A file is run afresh."""
        return self.make_privately(seat, tuning, private_seed(seed, seat))

    def make_privately(self, seat: str, tuning: str, own_seed: int) -> Strategy:
        """As `make`, from the seat's own seed, for a process that must not know the episode's."""
        if not self.is_code_file:
            return self._made(self.maker, seat, tuning, own_seed)
        file = self._file(own_seed)
        file.strategy = file.call(self._made, file.load(), seat, tuning, own_seed)
        return file

    def _file(self, own_seed: int) -> FileStrategy:
        return FileStrategy(str(self.source), own_seed, Path(_unpacked(self.files).name) if self.files else None)

    def portable(self) -> "Recipe":
        """The same strategy, in a form that needs no file of this machine's."""
        if self.is_code_file:
            path = Path(str(self.source))
            files = read_all(files_beside(path), path) | {path.name: read_code(path)}
            return replace(self, files=tuple(files.items()))
        if isinstance(self.source, str) and Path(self.source).suffix:
            return replace(recipe(self.maker()), label=self.name)
        return self

    def _made(self, maker: Any, seat: str, tuning: str, own_seed: int) -> Strategy:
        role = role_of(seat)
        roles = _roles_of(maker)
        if role not in roles:
            raise InputError(f"{self.name} plays {' or '.join(roles)}, so give it such a seat, not {seat}")
        settings: dict[str, Any] = self.settings(role, tuning)
        accepted = _parameters(maker)
        for key in settings:
            if key not in accepted and "**" not in accepted:
                raise InputError(f"{self.name}: {unknown('parameter', key, accepted)}")
        if "seed" in accepted:
            settings["seed"] = own_seed
        strategy: Strategy = maker(**settings)
        return strategy


StrategyLike = str | Path | Recipe | Strategy | Callable[..., Strategy]


def recipe(given: StrategyLike) -> Recipe:
    """Text may end in parameters, as in `pacing:gain=0.5,start=0.4`."""
    if isinstance(given, Recipe):
        return given
    if not isinstance(given, str | Path):
        if callable(given):
            return Recipe(given)
        if not hasattr(given, "act"):
            raise InputError(f"a strategy has a method act(view), and {given!r} has none")
        return Recipe(_Copier(given))
    source, colon, listed = str(given).rpartition(":")
    if not colon or "=" not in listed:
        return Recipe(str(given))
    try:
        return Recipe(source, {key.strip(): float(value) for key, value in (p.split("=") for p in listed.split(","))})
    except ValueError:
        raise InputError(f"{given}: write parameters as name:key=1.5,other=2") from None


class _Copier:
    """Each episode gets its own copy of a ready-made strategy, so that no memory carries over."""

    def __init__(self, original: Strategy) -> None:
        self.original = original
        self.__name__ = type(original).__name__
        self.roles = _roles_of(original)

    def __call__(self) -> Strategy:
        return copy.deepcopy(self.original)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Copier) and other.original is self.original

    def __hash__(self) -> int:
        return id(self.original)


@cache
def _unpacked(files: tuple[tuple[str, bytes], ...]) -> "tempfile.TemporaryDirectory[str]":
    """A folder with these files, which lasts as long as this process."""
    folder = tempfile.TemporaryDirectory(prefix="gpu-market-")
    for name, content in files:
        write_atomically(Path(folder.name, name), content)
    return folder


def private_seed(seed: int, seat: str) -> int:
    """Not the episode's seed, from which a strategy could work out the future."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{seat}".encode()).digest()[:4])


@cache
def names() -> tuple[str, ...]:
    """The bundled strategies: one for each file in `scripted`."""
    return tuple(module.name for module in pkgutil.iter_modules([str(SCRIPTED)]))


def takes_live_views(strategy: object) -> bool:
    """Whether it is a bundled script that a live view will do for. A user's subclass of one may do anything."""
    package, _, name = type(strategy).__module__.rpartition(".")
    return package == "agents.scripted" and name in TAKE_LIVE_VIEWS


def names_for(role: str) -> list[str]:
    """The bundled strategies that play a role."""
    return [name for name in names() if role in Recipe(name).roles]


def _roles_of(maker: Any) -> tuple[str, ...]:
    roles = getattr(maker, "roles", ROLES)
    return (roles,) if isinstance(roles, str) else tuple(roles)


@lru_cache(maxsize=64)
def _parameters(maker: Any) -> tuple[str, ...]:
    found = inspect.signature(maker).parameters.values()
    return tuple("**" if parameter.kind is parameter.VAR_KEYWORD else parameter.name for parameter in found)


@cache
def _bundled(name: str) -> Any:
    return strategy_in(import_module(f"agents.scripted.{name}"), name)


def _revision(path: Path) -> tuple[int, bytes]:
    """Two quick writes can share a modification time, so the contents count too."""
    with path.open("rb") as file:
        return path.stat().st_mtime_ns, hashlib.sha256(file.read(MAX_SOURCE_BYTES)).digest()


@cache
def _from_file(source: str, _cache_key: tuple[int, bytes]) -> Any:
    path = Path(source)
    if path.suffix.lower() != ".safetensors":
        raise InputError(f"{path}: a strategy is a bundled name, a .py file or a .safetensors policy")
    policy = Policy.load(path)
    maker: Any = partial(copy.copy, policy)
    maker.roles = policy.roles
    return maker


@contextmanager
def blaming(strategies: Iterable[str]) -> Iterator[None]:
    """Turns an error that came from one of these strategies' files into a message with its line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        for given in strategies:
            source = str(recipe(given).source)
            if lines_in(error, source):
                raise InputError(describe_failure(error, source)) from error
        raise
