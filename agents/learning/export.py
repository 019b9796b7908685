"""Turns a stock RLlib checkpoint into a policy file."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from ray.rllib.core.rl_module.rl_module import RLModule

from agents.policies.network import ACTIVATIONS, Weights, padding
from agents.policies.policy import Policy
from market_env.spaces.gym import action_space, observation_space
from market_env.spaces.roles import SPACES
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import role_of

SUPPORTED = "only PPO's default module with plain layers can be exported; wrap any other with agents.as_strategy"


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


def _fits(module: Any) -> dict[str, str]:
    """For each of the registered spaces that has a role of the module's shapes, that role."""
    return {
        name: role
        for name, spaces in SPACES.items()
        for role in spaces.by_role
        if observation_space(role, spaces).shape == module.observation_space.shape
        and np.array_equal(action_space(role, spaces).nvec, getattr(module.action_space, "nvec", ()))
    }


def export(checkpoint: Path, only: str | None = None) -> Policy:
    """A checkpoint is made of pickles, which run code, so give it only your own. `only` picks one module by its id."""
    found = [path.parent for path in sorted(checkpoint.rglob("module_state.p*"))]
    folders = {
        module_id.name: module_id for module_id in found if all(module_id != other.parent for other in found)
    }  # not their container
    if not folders:
        raise InputError(f"{checkpoint}: found no RLlib module there; give the folder that save_to_path() wrote")
    if only is not None and only not in folders:
        raise InputError(f"{checkpoint}: {unknown('module', only, folders)}")
    modules = {
        name: RLModule.from_checkpoint(path.absolute()) for name, path in folders.items() if only in (None, name)
    }
    spaces = next((name for name in SPACES if all(name in _fits(module) for module in modules.values())), None)
    if spaces is None:
        raise InputError(f"{checkpoint}: its modules fit none of the spaces {', '.join(SPACES)}")
    roles = {name: _fits(module)[spaces] for name, module in modules.items()}
    keys = {name: name if role_of(name) == role else role for name, role in roles.items()}
    if len(set(keys.values())) < len(keys):
        raise InputError(f"{checkpoint}: several modules play one role; choose among {', '.join(keys)} with --module")
    policy = Policy({keys[name]: _layers(module, name) for name, module in modules.items()}, spaces)
    for name, module in modules.items():
        observations = np.random.default_rng(0).normal(size=(8, *module.observation_space.shape)).astype("f")
        positions, illegal = padding(policy.spaces.of(roles[name]).sizes)
        theirs = (
            module.forward_inference({"obs": torch.from_numpy(observations)})["action_dist_inputs"].detach().numpy()
        )
        if not np.allclose(policy.scores(keys[name], observations), theirs[:, positions] + illegal, atol=1e-2):
            raise InputError(f"{name} computes more than its layers show: {SUPPORTED}")
    return policy
