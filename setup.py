"""Compiles the engine with mypyc. Editable installs, and machines without a C compiler, run the source."""

import ast
import hashlib
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext

ENGINE_FOLDERS = (
    "core",
    "views",
    "market",
    "schedulers",
    "clearing",
    "cluster",
    "serving",
    "jobs",
    "finops",
    "engine",
    "bidding",
    "spaces",
)
INTERPRETED = ("resolving", "probing", "supported", "layout", "extra")  # they run once, or are all NumPy
WORKLOADS = ("units", "vectors", "randomness", "traffic", "job_plan", "arrivals", "workload")


def engine_files() -> list[str]:
    files = [path for folder in ENGINE_FOLDERS for path in Path("market_env", folder).rglob("[!_]*.py")]
    files = [path for path in files if path.stem not in INTERPRETED]
    files += [Path("market_env/bidding/__init__.py"), Path("market_env/orders.py")]
    files += [Path("scenarios", f"{name}.py") for name in WORKLOADS]
    return sorted(map(str, files))


def docstrings() -> dict[str, str]:
    """By each C name that mypyc might give a definition: the end of its module's path, its class and its name."""
    found = {}
    for file in engine_files():
        module = [part for part in Path(file).with_suffix("").parts if part != "__init__"]
        for top in ast.parse(Path(file).read_text()).body:
            members = [([top.name], node) for node in top.body] if isinstance(top, ast.ClassDef) else []
            for owner, node in [([], top), *members]:
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and (text := ast.get_docstring(node)):
                    found |= {"___".join([*module[at:], *owner, node.name]): text for at in range(len(module))}
    return found


def keep_docstrings(c_file: Path, texts: dict[str, str]) -> None:
    """mypyc gives help() only a signature, so the source's docstring is added to the C string that holds it."""

    def with_docstring(found: re.Match) -> str:
        text = texts.get(found["function"] or found["type"])
        if text is None:
            return found[0]
        signature = found["signature"].removeprefix("NULL")
        return f"{found['before']}PyDoc_STR({signature} {json.dumps(text, ensure_ascii=False)})"

    function = r"\(PyCFunction\)CPyPy_(?P<function>\w+),\s+METH[^\n]*?"
    kind = r"PyTypeObject CPyType_(?P<type>\w+)_template_ = \{\n(?:    .*\n)*?    \.tp_doc = "
    pattern = rf'(?P<before>{function}|{kind})PyDoc_STR\((?P<signature>NULL|".*--\\n\\n")\)'
    c_file.write_text(re.sub(pattern, with_docstring, c_file.read_text()))


def mark_error_paths_cold(header: Path) -> None:
    """Most of mypyc's code handles errors. Told so, the compiler moves it aside, and a tick fits the caches better."""
    reporters = ("CPy_AddTraceback", "CPy_AttributeError", "CPy_TypeErrorTraceback")
    declarations = "".join(f"__attribute__((cold)) __typeof__({name}) {name};\n" for name in reporters)
    header.write_text(f"{header.read_text()}#ifdef __GNUC__\n{declarations}#endif\n")


def extensions() -> list:
    if "editable_wheel" in sys.argv or not {"bdist_wheel", "build_ext"} & set(sys.argv):
        return []
    from mypyc.build import mypycify

    # The build environment lacks our dependencies, so the strict check belongs to CI and not here.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", "--no-site-packages"]
    library, *shims = mypycify(
        flags + engine_files(), opt_level="2", debug_level="0", group_name="gpu_market", multi_file=True
    )
    texts = docstrings()
    for c_file in Path("build").glob("__native*.c"):
        keep_docstrings(c_file, texts)
    mark_error_paths_cold(Path("build/__native_internal_gpu_market.h"))
    for extension in [library, *shims]:
        extension.optional = True
    if os.name != "nt":
        # A fused multiply-add rounds differently from the interpreter, and results must be identical.
        library.extra_compile_args = [*library.extra_compile_args, "-ffp-contract=off", "-Wno-error"]
    if sys.platform == "linux":
        # Half of a tick is calls into libpython. The other flags let the engine's own small functions be inlined.
        library.extra_compile_args += ["-fno-plt", "-fno-semantic-interposition", "-fvisibility=hidden"]
        inlining = ["--param=inline-unit-growth=200", "--param=max-inline-insns-auto=40"]
        library.extra_compile_args += ["-flto", *inlining]
        library.extra_link_args = ["-flto=auto", *inlining]
    return [library, *shims]


class ParallelBuild(build_ext):
    """Compiles the C files on all cores, and only those that have changed. setuptools would do all, one by one."""

    def build_extensions(self) -> None:
        if self.compiler.compiler_type != "unix":
            super().build_extensions()
            return
        compile_together = self.compiler.compile
        headers = b"".join(header.read_bytes() for header in sorted(Path("build").glob("*.h")))

        def compile_one(source: str, options: dict) -> str:
            (target,) = self.compiler.object_filenames([source], output_dir=options["output_dir"])
            settings = repr([version("mypy"), self.compiler.compiler_so, options["extra_postargs"]]).encode()
            digest = hashlib.sha256(Path(source).read_bytes() + headers + settings).hexdigest()
            stamp = Path(f"{target}.sha256")
            if not (Path(target).exists() and stamp.exists() and stamp.read_text() == digest):
                compile_together([source], **options)
                stamp.write_text(digest)
            return target

        def compile_all(sources: list[str], **options: object) -> list[str]:
            return list(threads.map(lambda source: compile_one(source, options), sources))

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            self.compiler.compile = compile_all
            self.parallel = os.cpu_count()
            super().build_extensions()


setup(ext_modules=extensions(), cmdclass={"build_ext": ParallelBuild})
