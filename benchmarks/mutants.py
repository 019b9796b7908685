"""Breaks the engine in a seeded sample of small ways, and counts how many the tests notice without the golden episodes.

cosmic-ray makes the mutants. Each is tried in a copy of the checkout. Arguments: how many, and the seed.
"""

import ast
import difflib
import importlib.util
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import parso
import pytest
from cosmic_ray.ast import ast_nodes
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

ROOT = Path(__file__).parents[1]
ENGINE = (
    "core/*.py",
    "market/*.py",
    "clearing/*.py",
    "schedulers/*.py",
    "jobs/*.py",
    "finops/*.py",
    "serving/service.py",
    "serving/cost.py",
    "engine/game.py",
)
TESTS = ("tests/rules", *(f"tests/market_env/{name}" for name in ("market", "engine", "cluster", "finops")))
# Operators that mostly make a TypeError would flatter the tests, and those that swap == for `is` change nothing.
LEFT_OUT = ("Variable", "Bit", "Shift", "_Is", "Pow", "Mod", "Invert", "Decorator", "Exception", "NoOp")
LIBRARIES = ("pandas", "pyarrow.parquet", "networkx", "scipy.stats", "scipy.optimize", "pettingzoo", "pydantic.main")
QUICK = "not packing and not cannot_gain and not planner"
SLOWDOWN = 3  # past which a mutant counts as stuck


def sites():
    """(file, operator, occurrence) for every change that could be made."""
    operators = {name: get_operator(name)() for name in operator_names() if not any(word in name for word in LEFT_OUT)}
    for path in sorted(path for pattern in ENGINE for path in ROOT.glob(f"market_env/{pattern}")):
        lines = path.read_text().splitlines()
        nodes = list(ast_nodes(parso.parse(path.read_text())))
        for operator in operators.values():
            rows = [start[0] for node in nodes for start, _ in operator.mutation_positions(node)]
            for occurrence, row in enumerate(rows):
                # The first means nothing to the interpreter, and the `/` among a function's parameters is no division.
                if not lines[row - 1].startswith("@mypyc_attr") and ", /," not in lines[row - 1]:
                    yield path.relative_to(ROOT), operator, occurrence


def run_tests(copy):
    os.chdir(copy)
    sys.path.insert(0, copy)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(pytest.main(["-xq", "--tb=no", "-p", "no:cacheprovider", "-k", QUICK, *TESTS]))


def killed(copy, limit_s=None):
    """In a fork, which has the libraries loaded already."""
    child = multiprocessing.get_context("fork").Process(target=run_tests, args=[copy])
    child.start()
    child.join(limit_s)
    child.kill()
    child.join()
    return child.exitcode != 0


def rewrite(path, text):
    path.write_text(text)
    Path(importlib.util.cache_from_source(path)).unlink(missing_ok=True)


if __name__ == "__main__":
    count, seed = map(int, sys.argv[1:] or (150, 0))
    survivors = 0
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("agents", "market_env", "scenarios", "tests"):
            shutil.copytree(ROOT / folder, Path(copy, folder))
        shutil.copy(ROOT / "pyproject.toml", copy)
        sample = Random(seed).sample(list(sites()), count)
        list(map(importlib.import_module, LIBRARIES))
        started_s = time.monotonic()
        assert not killed(copy), "the tests fail before anything is broken"
        limit_s = SLOWDOWN * (time.monotonic() - started_s)
        for name, operator, occurrence in sample:
            original = Path(copy, name).read_text()
            mutant = mutate_code(original, operator, occurrence)
            ast.parse(mutant)
            rewrite(Path(copy, name), mutant)
            if not killed(copy, limit_s):
                survivors += 1
                lines = difflib.unified_diff(original.splitlines(), mutant.splitlines(), n=0, lineterm="")
                print(name, *list(lines)[2:], sep="\n", flush=True)
            rewrite(Path(copy, name), original)
    print(f"{count - survivors} of {count} mutants were killed: {1 - survivors / count:.0%}")
