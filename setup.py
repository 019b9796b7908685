"""Compiles the engine with mypyc. Editable installs, and machines without a C compiler, run the source."""

import ast
import os
import sys
from functools import cache
from pathlib import Path

from setuptools import setup

ENGINE_FOLDERS = ("core", "views", "market", "cluster", "serving", "jobs", "finops", "plans", "spaces")
THE_TICK = ("orders", "handlers", "game", "viewing", "episode")
WORKLOADS = ("luck", "traffic", "workload")


def engine_files() -> list[str]:
    files = [path for folder in ENGINE_FOLDERS for path in Path("market_env", folder).glob("[!_]*.py")]
    files += [Path("market_env", f"{name}.py") for name in THE_TICK]
    files += [Path("scenarios", f"{name}.py") for name in WORKLOADS]
    return sorted(map(str, files))


@cache
def docstrings(module: str) -> dict[tuple[str | None, str], str | None]:
    """By class, or None at the top of the module, and name."""
    found = {}
    for top in ast.parse(Path(*module.split(".")).with_suffix(".py").read_text()).body:
        members = [(top.name, node) for node in top.body] if isinstance(top, ast.ClassDef) else []
        for owner, node in [(None, top), *members]:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                found[owner, node.name] = ast.get_docstring(node)
    return found


def keep_docstrings() -> None:
    """mypyc gives help() only a signature, so the source's docstring is added to the C string that holds it."""
    from mypyc.codegen import emitclass, emitmodule
    from mypyc.codegen.cstring import c_string_initializer

    def with_docstring(original, place):
        def initializer(definition):
            module, *key = place(definition)
            signature, text = original(definition), docstrings(module).get(tuple(key))
            if not text:
                return signature
            return ("" if signature == "NULL" else signature) + c_string_initializer(text.encode())

        return initializer

    functions = with_docstring(
        emitclass.native_function_doc_initializer, lambda own: (own.decl.module_name, own.class_name, own.name)
    )
    emitclass.native_function_doc_initializer = emitmodule.native_function_doc_initializer = functions
    emitclass.native_class_doc_initializer = with_docstring(
        emitclass.native_class_doc_initializer, lambda own: (own.module_name, None, own.name)
    )


def extensions() -> list:
    if "editable_wheel" in sys.argv or not {"bdist_wheel", "build_ext"} & set(sys.argv):
        return []
    from mypyc.build import mypycify

    keep_docstrings()
    # The build environment lacks our dependencies, so the strict check belongs to CI and not here.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", "--no-site-packages"]
    library, *shims = mypycify(flags + engine_files(), opt_level="3", debug_level="0", group_name="gpu_market")
    for extension in [library, *shims]:
        extension.optional = True
    if os.name != "nt":
        # A fused multiply-add rounds differently from the interpreter, and results must be identical.
        library.extra_compile_args = [*library.extra_compile_args, "-ffp-contract=off", "-Wno-error"]
    if sys.platform == "linux":
        library.extra_compile_args.append("-fno-plt")  # half of a tick is calls into libpython
    return [library, *shims]


setup(ext_modules=extensions())
