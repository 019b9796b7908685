"""What a strategy's file remembers outside its object, and how each fork gets its own copy of that.

Modules, classes and functions cannot be copied, so forks share them. Their variables can: each fork keeps its own
values, and puts them in place before its turn.
"""

import copy
import functools
import gc
import logging
import random
import sys
from collections.abc import Hashable, Iterable
from contextlib import suppress
from types import BuiltinMethodType, CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from scenarios.errors import InputError

Holder = ModuleType | type | FunctionType | CellType  # what has variables and cannot be copied
Variables = dict[str, Any]
CACHED_FUNCTION = type(functools.cache(print))
NOT_STATE = ("_abc_impl",)  # besides the names in double underscores


class FileState:
    """One fork's variables. While another fork's are in place, `saved` has them."""

    def __init__(self) -> None:
        self.holders: list[Holder] = []
        self.saved: list[Variables] = []
        self.in_place = [self]  # shared by all the forks of one file, and holds the one whose turn it last was

    def put_in_place(self) -> None:
        """Call it before any of the file's code runs."""
        other = self.in_place[0]
        if other is self:
            return
        other.saved = [_variables(holder) for holder in other.holders]
        for holder, variables in zip(self.holders, self.saved):
            _restore(holder, variables)
        self.in_place[0] = self

    def fork(self, strategy: Any, modules: Iterable[ModuleType], source: str) -> "tuple[Any, FileState]":
        """A copy of the strategy and of the variables. Raises InputError if some of them cannot be copied."""
        self.put_in_place()
        survey = _Survey(list(modules))
        survey.explore([strategy, *survey.modules, *self.holders])
        self.holders = survey.holders
        twin = FileState()
        twin.holders = self.holders
        twin.in_place = self.in_place
        name = "its strategy"
        try:
            copied = survey.first_copies()
            twin_strategy = copy.deepcopy(strategy, copied)
            for holder in self.holders:
                twin.saved.append({})
                for name, value in _variables(holder).items():
                    twin.saved[-1][name] = copy.deepcopy(value, copied)
        except Exception as error:  # an object that cannot be copied raises whatever it likes
            raise InputError(f"{source} cannot be forked, since {name} cannot be copied: {error}") from None
        return twin_strategy, twin


class _Survey:
    """Finds, among all that a file's objects lead to, what `copy.deepcopy` would get wrong."""

    def __init__(self, modules: list[ModuleType]) -> None:
        self.modules = modules
        self.module_names = {module.__name__ for module in modules}
        self.holders: list[Holder] = []
        self.borrowed: list[Any] = []  # from libraries, as `sys.stderr` or `random.uniform` are
        self.bound_methods: list[Any] = []  # such as a list's `append`
        self.cached_functions: list[Any] = []
        self.library_ids = _library_ids(len(sys.modules), frozenset(self.module_names))

    def explore(self, roots: list[Any]) -> None:
        seen: dict[int, Any] = {}
        while roots:
            found = roots.pop()
            if id(found) not in seen:
                seen[id(found)] = found
                roots += self._leads_to(found)

    def _leads_to(self, found: Any) -> list[Any]:
        if isinstance(found, Holder):
            if not self._is_the_files(found):
                self.borrowed.append(found)
                # A library's decorator keeps the file's function in a closure.
                return [vars(found).get("__wrapped__")] if isinstance(found, FunctionType) else []
            self.holders.append(found)
            return [*_variables(found).values(), *_code_in(found)]
        if id(found) in self.library_ids or isinstance(found, logging.Logger):
            self.borrowed.append(found)
            return []
        if isinstance(found, CACHED_FUNCTION):
            self.cached_functions.append(found)
            return [found.__wrapped__]
        if isinstance(found, BuiltinMethodType) and not isinstance(found.__self__, ModuleType | type | None):
            self.bound_methods.append(found)
        return gc.get_referents(found)

    def _is_the_files(self, holder: Holder) -> bool:
        if isinstance(holder, FunctionType):
            return any(holder.__globals__ is vars(module) for module in self.modules)
        if isinstance(holder, type):
            return holder.__module__ in self.module_names
        return isinstance(holder, CellType) or holder in self.modules

    def first_copies(self) -> dict[int, Any]:
        """The memo that `copy.deepcopy` starts from."""
        copied = {id(kept): kept for kept in [*self.borrowed, *self.modules]}
        for function in self.cached_functions:
            if not all(self._never_changes(result) for result in _cached_results(function)):
                raise TypeError(f"the cache of {function.__name__} holds something that can change")
            copied[id(function)] = functools.lru_cache(**function.cache_parameters())(function.__wrapped__)
        for method in self.bound_methods:
            with suppress(TypeError):  # such as a lock's, deep in a library's object that copies itself in its own way
                copied[id(method)] = getattr(copy.deepcopy(method.__self__, copied), method.__name__)
        return copied

    def _never_changes(self, result: Any) -> bool:
        if isinstance(result, tuple):
            return all(self._never_changes(item) for item in result)
        is_the_files_object = type(result).__module__ in self.module_names
        return isinstance(result, Hashable) and not (is_the_files_object or isinstance(result, random.Random))


@functools.lru_cache(maxsize=1)
def _library_ids(_cache_key: int, own_names: frozenset[str]) -> dict[int, Any]:
    """By id, every other module's variables, and the global generators, which `FileStrategy` gives each fork itself."""
    values = [random.random.__self__, np.random.get_state.__self__]  # type: ignore[attr-defined]
    for name, module in list(sys.modules.items()):
        is_a_users = name in own_names or name == "__main__" or name.startswith("strategy_")
        if not is_a_users and isinstance(module, ModuleType):
            values += list(vars(module).values())
    return {id(value): value for value in values}


def _cached_results(function: Any) -> list[Any]:
    """functools does not show them, but tells the garbage collector."""
    held = [item for item in gc.get_referents(function) if item is not vars(function)]
    tables = [item for item in held if isinstance(item, dict) and len(item) == function.cache_info().currsize]
    return [*(item for item in held if item is not tables[-1]), *tables[-1].values()]


def _code_in(holder: Holder) -> list[Any]:
    """What it leads to besides its variables."""
    if isinstance(holder, FunctionType):
        return list(holder.__closure__ or ())
    if isinstance(holder, type):
        return [*holder.__bases__, *(value for value in vars(holder).values() if _is_code(value))]
    return []


def _is_code(value: Any) -> bool:
    return hasattr(type(value), "__get__") and not isinstance(value, CACHED_FUNCTION)


def _variables(holder: Holder) -> Variables:
    if isinstance(holder, CellType):
        with suppress(ValueError):  # it has no value yet
            return {"cell_contents": holder.cell_contents}
        return {}
    variables = {name: value for name, value in vars(holder).items() if not (name[:2] == "__" or name in NOT_STATE)}
    if isinstance(holder, type):
        return {name: value for name, value in variables.items() if not _is_code(value)}
    if isinstance(holder, FunctionType):
        return variables | {"__defaults__": holder.__defaults__, "__kwdefaults__": holder.__kwdefaults__}
    return variables


def _restore(holder: Holder, variables: Variables) -> None:
    # An Enum's own setattr would refuse.
    owner: Any = type if isinstance(holder, type) else type(holder)
    for name in _variables(holder).keys() - variables.keys():
        owner.__delattr__(holder, name)
    for name, value in variables.items():
        owner.__setattr__(holder, name, value)
