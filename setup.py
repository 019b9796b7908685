"""Compiles the engine with mypyc. Editable installs, and machines without a C compiler, run the source."""

import os
import sys
from glob import glob

from setuptools import setup

ENGINE = [
    "scenarios/luck.py",
    "scenarios/traffic.py",
    "scenarios/workload.py",
    "market_env/bidding.py",
    "market_env/episode.py",
    "market_env/frozen.py",
    "market_env/game.py",
    "market_env/operating.py",
    "market_env/orders.py",
    "market_env/ranking.py",
    "market_env/role_views.py",
    "market_env/seat.py",
    "market_env/viewing.py",
    "market_env/views.py",
    "market_env/cluster/*.py",
    "market_env/finops/*.py",
    "market_env/jobs/*.py",
    "market_env/market/*.py",
    "market_env/serving/*.py",
    "market_env/spaces/*.py",
]


def extensions() -> list:
    if "editable_wheel" in sys.argv or not {"bdist_wheel", "build_ext"} & set(sys.argv):
        return []
    from mypyc.build import mypycify

    files = sorted(path for pattern in ENGINE for path in glob(pattern) if "__init__" not in path)
    # The build environment lacks our dependencies, so the strict check belongs to CI and not here.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", "--no-site-packages"]
    library, *shims = mypycify(flags + files, opt_level="3", debug_level="0", group_name="gpu_market")
    for extension in [library, *shims]:
        extension.optional = True
    if os.name != "nt":
        # A fused multiply-add rounds differently from the interpreter, and results must be identical.
        library.extra_compile_args = [*library.extra_compile_args, "-ffp-contract=off", "-Wno-error"]
    if sys.platform == "linux":
        library.extra_compile_args.append("-fno-plt")  # half of a tick is calls into libpython
    return [library, *shims]


setup(ext_modules=extensions())
