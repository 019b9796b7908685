"""A trained policy: one safetensors file, which plays without Ray or torch."""

import copy
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from agents.policies.dial_network import likeliest_actions, rows_of, seat_values
from agents.policies.network import Weights, is_mlp, logits, mlp_logits, mlp_outputs, values
from market_env.engine.game import ENV_VERSION
from market_env.orders import Order
from market_env.spaces.declaring import RoleSpaces, Spaces
from market_env.spaces.gym import as_array, observation_fields
from market_env.spaces.layout import layout_of
from market_env.spaces.roles import SPACES, spaces_named
from market_env.views.market import View
from scenarios.errors import InputError
from scenarios.outputs import write_output
from scenarios.schema.scenario import ROLES, role_of

MAX_BYTES = 100_000_000
DOLLARS = "fixed.dollars"  # in one unit of the critic's estimate, or 0 if that is not known
VALUE_NOTE = "value estimate ($)"
MOST_NOTED_HEADS = 8  # a larger action is better read as its orders


def action_notes(role_spaces: RoleSpaces, action: Any) -> dict[str, float | str]:
    """A small action, by head: a dial's value from -1 to 1, or what a choice stands for."""
    if len(role_spaces.heads) > MOST_NOTED_HEADS:
        return {}
    notes: dict[str, Any] = {}
    for head, value in zip(role_spaces.heads, np.ravel(action).tolist()):
        notes[f"action: {head.name.rpartition('.')[2]}"] = value if role_spaces.continuous else head.choices[int(value)]
    return notes


def write_arrays(path: Path, kind: str, arrays: Weights, notes: Mapping[str, str]) -> None:
    """Write a safetensors file that names its kind and its format's version."""
    metadata = {"format": f"gpu-market {kind}", "version": "3", "env_version": str(ENV_VERSION), **notes}
    write_output(path, save(arrays, metadata))


def read_arrays(path: Path, kind: str) -> tuple[Weights, dict[str, str]]:
    """A file's arrays and notes. Raises InputError unless it is of this kind, in a known version."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES / 1e6:g} MB")
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"{path}: not a readable {kind}: {error}") from None
    if metadata.get("format") != f"gpu-market {kind}":
        raise InputError(f"{path}: not a {kind}; use the {kind}.safetensors that `gpu-market train` writes")
    if metadata.get("version") not in ("1", "2", "3"):
        raise InputError(f"{path}: format version {metadata.get('version')} is newer than this; upgrade gpu-market")
    if metadata["version"] != "3" and kind != "module":
        arrays = {name.replace(".log_spread", ".log_std"): array for name, array in arrays.items()}
    return arrays, metadata


def by_network(arrays: Weights) -> dict[str, Weights]:
    """From names of the form role/array or seat/array."""
    by_key: dict[str, Weights] = {}
    for name, array in sorted(arrays.items()):
        by_key.setdefault(name.partition("/")[0], {})[name.partition("/")[2]] = array
    return by_key


def spaces_note(spaces: Spaces) -> dict[str, str]:
    """What a file says of the spaces that it was trained on."""
    return {"spaces": spaces.name, "spaces_version": str(spaces.version)}


def noted_spaces(notes: Mapping[str, str], path: Path) -> Spaces:
    """Format 1 names none, and has the flat ones."""
    name = notes.get("spaces", "flat")
    version = notes.get("spaces_version", "1")
    if name not in SPACES:
        raise InputError(
            f"{path}: it was trained on the spaces {name!r}; call market_env.register_spaces with them first"
        )
    try:
        return SPACES[name].at_version(int(version))
    except ValueError:
        raise InputError(
            f"{path}: it was trained on version {version} of the spaces {name!r}; train it again"
        ) from None


def network_for(keys: Collection[str], seat: str) -> str:
    """The seat's own network, else its role's, else that of the first seat in its role."""
    role = role_of(seat)
    if seat in keys:
        return seat
    if role in keys:
        return role
    return min(key for key in keys if role_of(key) == role)


class Policy:
    """Plays each head's likeliest choice. Observations come scaled, so it needs no normaliser."""

    def __init__(self, by_role: Mapping[str, Weights], spaces: str | Spaces = "flat") -> None:
        """A key of `by_role` may also be a seat."""
        self.by_role = dict(by_role)
        self.roles = tuple(dict.fromkeys(map(role_of, by_role)))
        self.spaces = spaces_named(spaces)
        self._memories: dict[str, Any] = {}  # by seat, if it is recurrent
        self._latest: tuple[Any, Any] = None, None  # observations and action

    def scores(self, key: str, observations: NDArray[np.float32]) -> Any:
        """By observation, head and choice."""
        weights = self.by_role[key]
        if "policy.out.w" in weights:
            return logits(weights, observations)
        return mlp_logits(weights, observations, self.spaces.of(role_of(key)).sizes)

    def act(self, view: View) -> list[Order]:
        """The orders of its likeliest action."""
        role_spaces = self.spaces.of(view.role)
        key = network_for(self.by_role, view.seat)
        observations = as_array(role_spaces.encode(view))[None]
        if not role_spaces.continuous:
            self._latest = observations, self.scores(key, observations)[0].argmax(1).tolist()
            return role_spaces.decode(view, self._latest[1])
        actions, memory = self._values(key, observations, self._memories.get(view.seat) if view.tick else None)
        self._memories = self._memories | {view.seat: memory}  # a new dict, since copies share the old one
        self._latest = observations, actions[0].tolist()
        return role_spaces.decode_values(view, self._latest[1])

    def notes(self, view: View) -> dict[str, float | str]:
        """Its last action, and its critic's estimate of the dollars to come, discounted as in its training."""
        observations, action = self._latest
        role_spaces = self.spaces.of(view.role)
        weights = self.by_role[network_for(self.by_role, view.seat)]
        notes: dict[str, float | str] = {}
        if weights.get(DOLLARS, 0) and not role_spaces.continuous:
            notes[VALUE_NOTE] = (weights[DOLLARS] * values(weights, observations)).item()
        elif weights.get(DOLLARS, 0):
            seat = rows_of(layout_of(view.role, self.spaces), observations)["seat"]
            if seat.shape[1] == len(weights["value.first.w"]):  # a central critic needs more than a seat may see
                notes[VALUE_NOTE] = (weights[DOLLARS] * seat_values(weights, {"critic": seat})).item()
        return notes | action_notes(role_spaces, action)

    def _values(self, key: str, observations: NDArray[np.float32], memory: Any) -> tuple[Any, Any]:
        """Continuous actions, and the memory for the next tick."""
        weights = self.by_role[key]
        if is_mlp(weights):
            return mlp_outputs(weights, observations)[:, : len(self.spaces.of(role_of(key)).heads)].clip(-1, 1), None
        return likeliest_actions(weights, layout_of(role_of(key), self.spaces), observations, memory)

    def __deepcopy__(self, _: object) -> Self:
        return copy.copy(self)  # the weights never change

    def save(self, path: str | Path) -> None:
        """Write it without the critics of its slots, which only training needs."""
        arrays = {f"{key}/{name}": array for key, weights in self.by_role.items() for name, array in weights.items()}
        played = {name: array for name, array in arrays.items() if "/value." not in name or name.count(".") < 3}
        write_arrays(Path(path), "policy", played, spaces_note(self.spaces))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Raises InputError if the file is no policy, or is damaged."""
        arrays, notes = read_arrays(path, "policy")
        by_key = by_network(arrays)
        if not by_key or not set(map(role_of, by_key)) <= set(ROLES):
            raise InputError(f"{path}: it holds no role's weights; export the policy again")
        policy = cls(
            dict(sorted(by_key.items(), key=lambda item: ROLES.index(role_of(item[0])))), noted_spaces(notes, path)
        )
        for key in by_key:
            if not policy._is_sound(key):
                raise InputError(f"{path}: the {key}'s weights are damaged; export the policy again")
        return policy

    def _is_sound(self, key: str) -> bool:
        role_spaces = self.spaces.of(role_of(key))
        fields = len(observation_fields(role_of(key), self.spaces))
        wanted: tuple[int, ...] = (1, len(role_spaces.sizes), max(role_spaces.sizes))
        try:
            if role_spaces.continuous:
                wanted = wanted[:2]
                shape = self._values(key, np.ones((1, fields), np.float32), None)[0].shape
            else:
                shape = self.scores(key, np.zeros((1, fields), np.float32)).shape
        except (KeyError, ValueError, IndexError):
            return False
        finite = all(np.isfinite(array).all() for array in self.by_role[key].values())
        return finite and shape == wanted
