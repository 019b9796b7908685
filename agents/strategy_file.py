"""The one way that a strategy's file is run, and what comes with it."""

import ast
import copy
import hashlib
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from scenarios.errors import InputError

MAX_SOURCE_BYTES = 5_000_000
MAX_COMPANION_BYTES = 100_000_000
MAX_COMPANIONS = 1000
OURS = ("__main__", "agents", "market_env", "scenarios")


def read_code(path: Path) -> bytes:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_SOURCE_BYTES / 1e6:g} MB")
    return path.read_bytes()


def run_code(code: bytes, source: str, path: Path | None = None) -> ModuleType:
    """`source` is its name in messages, and `path` where it lies, if that differs."""
    module = ModuleType(f"strategy_{hashlib.sha256(source.encode(errors='replace')).hexdigest()[:8]}")
    module.__file__ = str(path or source)
    sys.modules[module.__name__] = module  # dataclasses and pickle look their classes up here
    exec(compile(code, source, "exec"), module.__dict__)
    return module


def strategy_in(module: ModuleType, source: str) -> Any:
    classes = {name: kind for name, kind in vars(module).items() if isinstance(kind, type) and hasattr(kind, "act")}
    own = [kind for kind in classes.values() if kind.__module__ == module.__name__]
    if "Entry" not in classes and len(own) != 1:
        raise InputError(f"{source}: define a class named Entry with a method act(self, view)")
    return classes.get("Entry") or own[0]


def describe_failure(error: BaseException, source: str) -> str:
    """The cause, and the last line of the strategy's own file that led to it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
    if isinstance(error, SyntaxError) and error.filename == source:
        lines.append(error.lineno)
    cause = " ".join(str(getattr(error, "msg", None) or error).split())[:300]
    return f"{source}: {f'line {lines[-1]}: ' if lines else ''}{type(error).__name__}{f': {cause}' if cause else ''}"


class FileStrategy:
    """One episode of one file. It owns that file's helper modules, and its own `random` and NumPy generators.

    They are swapped in around each call, so that nothing is shared with another seat, episode or the caller.
    """

    def __init__(self, source: str, seed: int, path: Path | None = None) -> None:
        self.source, self.path = source, (path or Path(source)).absolute()
        self.modules: dict[str, ModuleType] = {}
        self.luck: tuple[Any, Any] = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        self.strategy: Any = None

    def load(self) -> Any:
        """Run the file afresh, and return its strategy's class."""
        try:
            code = read_code(self.path)
        except OSError as error:
            raise InputError(f"{self.source}: {error.strerror}") from None
        sys.path_importer_cache.pop(str(self.path.parent), None)
        try:
            module = self.call(run_code, code, self.source, self.path)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(describe_failure(error, self.source)) from error
        return strategy_in(module, self.source)

    def call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        with self._own_world():
            return function(*arguments, **keywords)

    def act(self, view: Any) -> Any:
        return self.call(self.strategy.act, view)

    def _helpers(self) -> list[str]:
        """The loaded modules that lie beside the file."""
        beside = {own.stem for own in self.path.parent.iterdir()}.difference(OURS).intersection(sys.modules)
        found = []
        for top in beside:
            module = sys.modules[top]
            places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
            if any(own and Path(own).absolute().parent == self.path.parent for own in places):
                found += [name for name in sys.modules if name.partition(".")[0] == top]
        return found

    @contextmanager
    def _own_world(self) -> Iterator[None]:
        names = list(self.modules) if self.strategy is not None else self._helpers()
        hidden = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        sys.modules.update(self.modules)
        sys.path.append(folder := str(self.path.parent))
        outer = random.getstate(), np.random.get_state(), sys.dont_write_bytecode, len(sys.modules)
        random.setstate(self.luck[0])
        np.random.set_state(self.luck[1])
        sys.dont_write_bytecode = True  # a cached helper could hide a quick edit
        try:
            yield
        finally:
            self.luck = random.getstate(), np.random.get_state()
            random.setstate(outer[0])
            np.random.set_state(outer[1])
            sys.dont_write_bytecode = outer[2]
            names = self._helpers() if len(sys.modules) != outer[3] else list(self.modules)
            self.modules = {name: sys.modules.pop(name) for name in names if name in sys.modules}
            sys.modules.update(hidden)
            if folder in sys.path:
                del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]

    def __deepcopy__(self, memo: dict[int, Any]) -> "FileStrategy":
        """A fork has its own strategy and luck. Modules cannot be copied, so it shares those."""
        twin = copy.copy(self)
        twin.strategy = copy.deepcopy(self.strategy, memo)
        return twin


def _mentions(code: bytes) -> tuple[set[str], set[str]]:
    """The modules that some code imports, and its strings as patterns of file names."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set(), set()
    modules = {own.name for node in nodes if isinstance(node, ast.Import) for own in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module}
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    for node in (node for node in nodes if isinstance(node, ast.JoinedStr)):
        texts.add("".join(str(own.value) if isinstance(own, ast.Constant) else "*" for own in node.values))
    firsts = {text.removeprefix("./").strip("/").partition("/")[0] for text in texts if len(text) < 200}
    return {name.partition(".")[0] for name in modules}, {own.replace("{}", "*") for own in firsts if own.strip("*.")}


def companions(path: Path) -> dict[str, bytes]:
    """By relative path, what lies beside a file and is imported or named by it or its helpers, or shares its stem."""
    folder, found, pending, size = path.parent, dict[str, bytes](), [read_code(path)], 0
    beside = [own for own in sorted(folder.iterdir()) if own != path and not own.name.startswith((".", "__pycache__"))]
    while pending:
        code = pending.pop()
        modules, patterns = _mentions(code)
        reads_files = any(word in code for word in (b"__file__", b"importlib"))
        for own in list(beside):
            if own.suffix == ".py":
                wanted = own.stem in modules or (reads_files and bool({own.stem, own.name} & patterns))
            elif own.is_dir():
                imported = own.name in modules and own.name not in (*OURS, *sys.stdlib_module_names)
                wanted = imported or (reads_files and own.name in patterns)
            else:
                wanted = reads_files and (
                    own.stem == path.stem or any(fnmatchcase(own.name, text) for text in patterns)
                )
            if wanted:
                beside.remove(own)
                for file in sorted(own.rglob("*")) if own.is_dir() else [own]:
                    if file.is_file() and "__pycache__" not in file.parts:
                        size += file.stat().st_size
                        if size > MAX_COMPANION_BYTES or len(found) >= MAX_COMPANIONS:
                            limit = f"{MAX_COMPANIONS:,} files or {MAX_COMPANION_BYTES / 1e6:g} MB"
                            raise InputError(f"{path}: its helpers and data are past the limit of {limit}")
                        content = found[file.relative_to(folder).as_posix()] = file.read_bytes()
                        pending += [content] * (file.suffix == ".py")
    return found
