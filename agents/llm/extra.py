"""What needs the `llm` extra says so."""

from importlib.util import find_spec

from scenarios.errors import InputError


def require_llm_extra(module: str) -> None:
    """Raise InputError, saying what to install, unless that module is there."""
    if find_spec(module) is None:
        raise InputError('this needs the llm extra; in the checkout, run: pip install ".[llm]"')
