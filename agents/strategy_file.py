"""The one way that a strategy's file is run."""

import copy
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from agents.file_state import FileState
from agents.global_generators import GlobalGenerators
from market_env.user_code import describe_failure, read_code, run_code
from scenarios.errors import InputError

OURS = ("__main__", "agents", "market_env", "scenarios")


def strategy_in(module: ModuleType, source: str) -> Any:
    """The module's class named Entry, or else the only class with an `act` that it defines."""
    classes = {name: kind for name, kind in vars(module).items() if isinstance(kind, type) and hasattr(kind, "act")}
    defined_here = [kind for kind in classes.values() if kind.__module__ == module.__name__]
    if "Entry" not in classes and len(defined_here) != 1:
        raise InputError(f"{source}: define a class named Entry with a method act(self, view)")
    return classes.get("Entry") or defined_here[0]


class FileStrategy:
    """One episode of one file. It owns that file's helper modules, and its own generators of `random`, NumPy and torch.

    They are swapped in around each call, so that nothing is shared with another seat, episode or the caller.
    """

    def __init__(self, source: str, seed: int, copied_to: Path | None = None) -> None:
        """`copied_to` is a folder with a copy of the file and its own files, in which it then runs."""
        self.source = source
        self.copied_to = copied_to
        self.path = copied_to / Path(source).name if copied_to else Path(source).absolute()
        self.modules: dict[str, ModuleType] = {}  # its helpers
        self.generators = GlobalGenerators(seed)
        self.state = FileState()
        self.strategy: Any = None

    def load(self) -> Any:
        """Run the file afresh, and return its strategy's class."""
        try:
            code = read_code(self.path)
        except OSError as error:
            raise InputError(f"{self.source}: {error.strerror}") from None
        if re.search(rb"(import|from) +torch\b", code) and find_spec("torch"):
            import_module("torch")  # now, so that the file's first draws are seeded too
        sys.path_importer_cache.pop(str(self.path.parent), None)
        try:
            self.module: ModuleType = self.call(run_code, code, self.source, self.path)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(describe_failure(error, self.source)) from error
        return strategy_in(self.module, self.source)

    def call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call a function with this file's modules, variables and generators in place."""
        self.state.put_in_place()
        in_its_folder = chdir(self.copied_to) if self.copied_to else nullcontext()
        with in_its_folder, self._with_its_modules(), self.generators.in_place():
            return function(*arguments, **keywords)

    def act(self, view: Any) -> Any:
        """The orders of the file's strategy."""
        return self.call(self.strategy.act, view)

    def notes(self, view: Any) -> Any:
        """Those of the file's strategy, if it leaves any."""
        return self.call(self.strategy.notes, view) if hasattr(self.strategy, "notes") else {}

    def _loaded_helpers(self) -> list[str]:
        """The names of the loaded modules that lie beside the file."""
        folder = self.path.parent
        stems_beside = {neighbour.stem for neighbour in folder.iterdir()}.difference(OURS)
        found = []
        for top_name in stems_beside.intersection(sys.modules):
            module = sys.modules[top_name]
            places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
            if any(place and Path(place).absolute().parent == folder for place in places):
                found += [name for name in sys.modules if name.partition(".")[0] == top_name]
        return found

    @contextmanager
    def _with_its_modules(self) -> Iterator[None]:
        # While it loads, the caller may hold the same helpers. After that, only their names can clash.
        clashing = self._loaded_helpers() if self.strategy is None else list(self.modules)
        callers_modules = _take_modules(clashing)
        callers_setting = sys.dont_write_bytecode
        folder = str(self.path.parent)
        sys.modules.update(self.modules)
        sys.path.append(folder)
        sys.dont_write_bytecode = True  # a cached helper could hide a quick edit
        modules_before = len(sys.modules)
        try:
            yield
        finally:
            imported_more = len(sys.modules) != modules_before
            self.modules = _take_modules(self._loaded_helpers() if imported_more else list(self.modules))
            sys.modules.update(callers_modules)
            sys.dont_write_bytecode = callers_setting
            if folder in sys.path:
                last_place = len(sys.path) - 1 - sys.path[::-1].index(folder)
                del sys.path[last_place]

    def __deepcopy__(self, _: object) -> "FileStrategy":
        """A fork has its own strategy, variables and generators. Raises InputError if it cannot have."""
        twin = copy.copy(self)
        twin.strategy, twin.state = self.state.fork(self.strategy, [self.module, *self.modules.values()], self.source)
        twin.generators = copy.copy(self.generators)
        return twin


def _take_modules(names: list[str]) -> dict[str, ModuleType]:
    """Remove these from the loaded modules, and return them."""
    return {name: sys.modules.pop(name) for name in names if name in sys.modules}
