"""Turns an RLlib checkpoint into a policy file."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.numpy import SMALL_NUMBER

from agents.learning.rl_module import SlotModule, fitting_roles
from agents.policies.network import ACTIVATIONS, Weights, mlp_outputs
from agents.policies.policy import Policy
from market_env.spaces.roles import SPACES
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import role_of

SUPPORTED = "a file holds SlotModule, or PPO's default module with plain layers; seat any other with agents.as_strategy"

STOCK_CONNECTORS = (
    "AddObservationsFromEpisodesToBatch", "AddStatesFromEpisodesToBatch", "AddTimeDimToBatchAndZeroPad",
    "AgentToModuleMapping", "BatchIndividualItems", "NumpyToTensor", "GetActions", "TensorToNumpy",
    "UnBatchToIndividualItems", "ModuleToAgentUnmapping", "RemoveSingleTsTimeRankFromBatch",
    "NormalizeAndClipActions", "ListifyDataForVectorEnv",
)  # fmt: skip


def _layers(module: Any, name: str) -> Weights:
    encoder = getattr(module, "encoder", None)
    encoder = getattr(encoder, "actor_encoder", getattr(encoder, "encoder", None))
    if encoder is None or not hasattr(module, "pi"):
        raise InputError(f"{name} is a {type(module).__name__}: {SUPPORTED}")
    parts = [part for net in (encoder, module.pi) for part in net.modules() if not list(part.children())]
    weights: Weights = {}
    for at, (part, after) in enumerate(zip(parts, [*parts[1:], None])):
        if isinstance(part, torch.nn.Linear):
            layer = f"mlp.{at}.{type(after).__name__ if type(after).__name__ in ACTIVATIONS else 'Identity'}"
            weights[f"{layer}.w"] = np.ascontiguousarray(part.weight.detach().numpy().T)
            weights[f"{layer}.b"] = (
                np.zeros(part.out_features, "f") if part.bias is None else part.bias.detach().numpy()
            )
        elif type(part).__name__ not in ACTIVATIONS:
            raise InputError(f"{name} has a {type(part).__name__}: {SUPPORTED}")
    return weights


def _connectors(folder: Path) -> dict[str, Any]:
    """By name, the state of each connector that a user added, in the checkpoint that holds this module."""
    runners = [parent / "env_runner" for parent in folder.absolute().parents if (parent / "env_runner").is_dir()]
    if not runners:
        raise InputError(f"{folder}: it does not say which connectors it was trained with; export the whole checkpoint")
    added: dict[str, Any] = {}
    for pipeline in ("env_to_module_connector", "module_to_env_connector"):
        made_with = pickle.loads((runners[0] / pipeline / "class_and_ctor_args.pkl").read_bytes())
        for kind, *_ in made_with["ctor_args_and_kwargs"][1]["connectors"]:
            if kind.__name__ not in STOCK_CONNECTORS:
                state_file = runners[0] / pipeline / kind.__name__ / "state.pkl"
                added[kind.__name__] = pickle.loads(state_file.read_bytes()) if state_file.exists() else {}
    return added


def _normaliser(folder: Path, only_module: bool) -> Weights:
    """`MeanStdFilter` as arrays, or nothing without one. Raises for any other connector, which a file cannot hold."""
    added = _connectors(folder)
    by_agent = added.pop("MeanStdFilter", None)
    if added:
        raise InputError(f"it was trained with the connector {', '.join(added)}: {SUPPORTED}")
    if by_agent is None:
        return {}
    state = next(iter(by_agent.values())) if only_module and len(by_agent) == 1 else by_agent.get(folder.name)
    if state is None:
        raise InputError(
            f"{folder.name}: its agents each have their own MeanStdFilter, and a file holds one normaliser"
        )
    seen = RunningStat.from_state(state["running_stats"][0])
    arrays = {
        "normaliser.mean": seen.mean if state["de_mean_to_zero"] else np.zeros_like(seen.mean),
        "normaliser.spread": seen.std + SMALL_NUMBER if state["de_std_to_one"] else np.ones_like(seen.mean),
        "normaliser.clip": [state["clip_by_value"] or 1e30],
    }
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def _check_layers(module: Any, weights: Weights, name: str) -> None:
    observations = np.random.default_rng(0).normal(size=(8, *module.observation_space.shape)).astype("f")
    theirs = module.forward_inference({"obs": torch.from_numpy(observations)})["action_dist_inputs"].detach().numpy()
    played = module.action_space.shape[0] if isinstance(module.action_space, Box) else None  # means, and not spreads
    if not np.allclose(mlp_outputs(weights, observations)[:, :played], theirs[:, :played], atol=1e-2):
        raise InputError(f"{name} computes more than its layers show: {SUPPORTED}")


def _checkpoint_holding(module: Path, searched: Path) -> Path:
    """The outermost folder that RLlib wrote around a module's. Each of them says how to make its object."""
    around = [folder for folder in (module, *module.parents) if folder.is_relative_to(searched)]
    return [module, *(folder for folder in around if (folder / "class_and_ctor_args.pkl").exists())][-1]


def export(checkpoint: Path, only: str | None = None) -> Policy:
    """A checkpoint is made of pickles, which run code, so give it only your own. `only` picks one module by its id."""
    found = [path.parent for path in sorted(checkpoint.rglob("module_state.p*"))]
    found = [folder for folder in found if all(folder != other.parent for other in found)]  # not their container
    saved = sorted({_checkpoint_holding(folder, checkpoint) for folder in found})
    if len(saved) > 1:
        listed = ", ".join(str(folder) for folder in saved[:5])
        raise InputError(f"{checkpoint} holds {len(saved)} checkpoints; give one of them, such as {listed}")
    folders = {folder.name: folder for folder in found}
    if not folders:
        raise InputError(f"{checkpoint}: found no RLlib module there; give the folder that save_to_path() wrote")
    if only is not None and only not in folders:
        raise InputError(f"{checkpoint}: {unknown('module', only, folders)}")
    modules = {
        name: RLModule.from_checkpoint(path.absolute()) for name, path in folders.items() if only in (None, name)
    }
    named = {module.spaces.name: module.spaces for module in modules.values() if isinstance(module, SlotModule)}
    fits = {name: fitting_roles(module, named or SPACES) for name, module in modules.items()}
    spaces = next((name for name in named or SPACES if all(name in roles for roles in fits.values())), None)
    if spaces is None:
        raise InputError(f"{checkpoint}: its modules fit none of the spaces {', '.join(SPACES)}")
    roles = {name: by_spaces[spaces] for name, by_spaces in fits.items()}
    keys = {name: name if role_of(name) == role else role for name, role in roles.items()}
    if len(set(keys.values())) < len(keys):
        raise InputError(f"{checkpoint}: several modules play one role; choose among {', '.join(keys)} with --module")
    by_key = {}
    for name, module in modules.items():
        normaliser = _normaliser(folders[name], len(folders) == 1)
        if isinstance(module, SlotModule):
            by_key[keys[name]] = _slot_weights(module, name, bool(normaliser))
        else:
            by_key[keys[name]] = _layers(module, name) | normaliser
            _check_layers(module, _layers(module, name), name)
    return Policy(by_key, named.get(spaces, spaces))


def _slot_weights(module: SlotModule, name: str, has_normaliser: bool) -> Weights:
    """A subclass may start or train differently, but a file holds no code, so it must act as its parent does."""
    acting = ("_forward", "_forward_inference", "forward_inference", "_action_dist_inputs")
    if has_normaliser or any(getattr(type(module), step) is not getattr(SlotModule, step) for step in acting):
        raise InputError(f"{name} has a MeanStdFilter, or a forward pass of its own: {SUPPORTED}")
    return {key: array.detach().numpy() for key, array in module.arrays.items()}
