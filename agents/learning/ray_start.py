"""The one way that this project starts or joins Ray."""

import importlib.util
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from scenarios.errors import InputError

LOCAL = "local"


def require_train_extra() -> None:
    """Raise InputError, saying what to install, unless Ray and torch are there."""
    missing = [name for name in ("ray", "torch", "tensorboardX") if importlib.util.find_spec(name) is None]
    if missing:
        raise InputError(f'this needs {missing[0]}: run `pip install ".[train]"` in a checkout of gpu-market')


@contextmanager
def loopback_environment() -> Iterator[dict[str, str]]:
    """Variables under which Ray binds loopback, contacts nothing outside and writes nothing to the user's home."""
    with tempfile.TemporaryDirectory() as home:
        # Unless this file names a provider, Ray asks the cloud metadata addresses, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        yield {
            "HOME": home,
            "USERPROFILE": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_worker_niceness": "0",  # at Ray's default, sampling stalls beside any other busy process
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, 0 means "bind loopback"
        }


@contextmanager
def without_starting_ray() -> Iterator[None]:
    """For an RLlib algorithm that has no remote parts. If Ray is running, this does nothing.

    RLlib puts things in Ray's object store even then, and that would start a Ray with none of our precautions.
    """
    import ray
    from ray._private import auto_init_hook, ray_constants

    if ray.is_initialized():
        yield
        return
    with (
        patch.object(ray, "put", lambda value: value),  # only a remote part would read it
        patch.object(auto_init_hook, "enable_auto_connect", False),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # or it looks for this machine's outward address
    ):
        yield


@contextmanager
def ray_session(address: str = LOCAL, cpus: int | None = None) -> Iterator[Any]:
    """Start a local Ray, or join the cluster at `address`, until the block ends."""
    require_train_extra()
    on_loopback = address == LOCAL or address.startswith(("127.", "localhost:"))
    # Joining starts no part of Ray that probes, and needs the user's own home for the cluster's token.
    with loopback_environment() as variables, patch.dict(os.environ, variables if address == LOCAL else {}):
        import ray
        from ray._private import ray_constants

        if ray.is_initialized():
            yield ray
            return
        options = {"num_cpus": cpus, "include_dashboard": False} if address == LOCAL else {}
        # Ray read this variable when it was first imported, which may have been earlier.
        with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", not on_loopback):
            try:
                ray.init(address, logging_level="ERROR", log_to_driver=False, **options)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"cannot join Ray at {address}: {str(error).splitlines()[0]}") from None
            try:
                yield ray
            finally:
                ray.shutdown()
