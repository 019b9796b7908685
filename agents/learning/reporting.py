"""Tells RLlib of episodes that were played in arrays: its usual metrics, and any callbacks on episodes."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils import force_list

from agents.learning.sampling import Sampled

EPISODE_EVENTS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end", "on_sample_end")


def log_episodes(metrics: Any, sampled: Sampled, networks: Mapping[str, str], window: int) -> None:
    """Under RLlib's names. `networks` has the seats whose returns count, and their modules."""
    episodes = len(next(iter(sampled.returns.values())))
    for episode in range(episodes):
        by_agent = {seat: float(sampled.returns[seat][episode]) for seat in networks}
        by_module: dict[str, float] = dict.fromkeys(networks.values(), 0.0)
        for seat, key in networks.items():
            by_module[key] += by_agent[seat]
        figures = {"episode_return": sum(by_agent.values()), "episode_len": sampled.ticks}
        for reduce in ("mean", "min", "max"):
            named = {f"{name}_{reduce}": value for name, value in figures.items()}
            metrics.log_dict(named, reduce=reduce, window=window)
        means = {"agent_episode_returns_mean": by_agent, "module_episode_returns_mean": by_module}
        metrics.log_dict(means, reduce="mean", window=window)
    counts = {
        "num_episodes": episodes,
        "num_env_steps_sampled": episodes * sampled.ticks,
        "num_agent_steps_sampled": dict.fromkeys(sampled.returns, episodes * sampled.ticks),
        "num_module_steps_sampled": {key: len(batch["tick"]) for key, batch in sampled.batches.items()},
    }
    metrics.log_dict(counts, reduce="sum")
    metrics.log_dict({f"{name}_lifetime": count for name, count in counts.items()}, reduce="lifetime_sum")


def wants_episodes(algorithm: Any) -> bool:
    """Whether any callback listens to episodes. They are slow to make, so otherwise none is made."""
    return any(
        getattr(algorithm.config, f"callbacks_{event}")
        or any(
            getattr(type(own), event) is not getattr(RLlibCallback, event) for own in force_list(algorithm.callbacks)
        )
        for event in EPISODE_EVENTS
    )


def call_back(algorithm: Any, metrics: Any, sampled: Sampled) -> None:
    """Each episode is gone through again, step by step. It is over by now, so a callback gets no `env`."""

    def call(event: str, **more: Any) -> None:
        arguments = {"env_runner": algorithm.env_runner, "metrics_logger": metrics, **more}
        functions = getattr(algorithm.config, f"callbacks_{event}")
        make_callback(event, callbacks_objects=algorithm.callbacks, callbacks_functions=functions, kwargs=arguments)

    episodes = []
    for index in range(len(next(iter(sampled.returns.values())))):
        episode = MultiAgentEpisode(agent_to_module_mapping_fn=algorithm.config.policy_mapping_fn)
        about = {"episode": episode, "env": None, "env_index": index, "rl_module": algorithm.env_runner.module}
        call("on_episode_created", **about)
        episode.add_env_reset(**_of_episode(sampled.steps[0], index))
        call("on_episode_start", **about)
        for tick, step in enumerate(sampled.steps[1:], 1):
            ended = dict.fromkeys([*sampled.returns, "__all__"], tick == sampled.ticks)
            episode.add_env_step(**_of_episode(step, index), terminateds=ended)
            call("on_episode_step", **about)
        call("on_episode_end", **about, prev_episode_chunks=[])
        episodes.append(episode)
    call("on_sample_end", samples=episodes)


def _of_episode(arrays: Any, index: int) -> Any:
    """Without the vector environment's masks."""
    if isinstance(arrays, dict):
        return {name: _of_episode(array, index) for name, array in arrays.items() if not name.startswith("_")}
    return arrays[index]
