"""RLlib's PPO, with episodes that are played in arrays and credit for each slot."""

import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from random import Random
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.util import log_once

from agents.analysis.evaluation import TRAINING_SEEDS
from agents.environments import parallel_env
from agents.learning import reporting, seating
from agents.learning.credit import FIRST_SHADOW_PRICE, next_shadow_price
from agents.learning.learner import MarketLearner
from agents.learning.ray_start import ray_session, without_starting_ray
from agents.learning.ray_workers import RunnerWorkers
from agents.learning.rl_module import SlotModule, learns_by_slot, weights_of
from agents.learning.sampling import Sampling, sample, train_batch
from agents.policies.policy import DOLLARS, Policy
from agents.workers import Registered, Workers
from market_env.environments import listed_scenarios
from market_env.spaces.layout import layout_of
from market_env.spaces.roles import spaces_named
from scenarios.errors import InputError
from scenarios.loading import load
from scenarios.schema.scenario import role_of

TWINS = 4  # episodes on each seed, where no slot has its own credit
PARTS = 4  # of an iteration's sampling, so that a run is the same on up to that many env runners
REMOTE_PARTS = ("num_env_runners", "evaluation_num_env_runners", "num_learners")
OWN_STATE = ("rounds", "decisions", "shadow_price", "dollars_per_unit")


class MarketEnv(ParallelPettingZooEnv):  # type: ignore[misc]
    """`agents.parallel_env` for RLlib. Its `env_config` is that function's arguments."""

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        options = dict(env_config)
        options.pop("registered", Registered.here()).install()
        super().__init__(parallel_env(**options))


class MarketPPOConfig(PPOConfig):  # type: ignore[misc]
    """What `agents.ppo_config` returns. Its `training` also takes `credit`, `practice` and `self_play`."""

    def __init__(self, algo_class: Any = None) -> None:
        super().__init__(algo_class=algo_class or MarketPPO)
        self.credit = True  # each workflow and node is credited with its own dollars
        self.practice = True  # half of the seats that are like a learner's learn with it
        self.self_play = False  # the other seats of a learning role are drawn from scripts and `past_policies`
        log_once("MarketPPO_on_new_api_stack")  # uses up a warning for those who come from RLlib's old stack
        self.num_env_runners = 0
        self.use_kl_loss = False
        self.vf_clip_param = 1e9
        self.log_sys_usage = False
        self.disable_env_checking = True
        self.rollout_fragment_length = "auto"

    def training(self, **settings: Any) -> "MarketPPOConfig":
        """As RLlib's."""
        for name in {"credit", "practice", "self_play"}.intersection(settings):
            setattr(self, name, settings.pop(name))
        super().training(**settings)
        return self

    def get_default_rl_module_spec(self) -> Any:
        """The bundled network."""
        return RLModuleSpec(SlotModule, catalog_class=super().get_default_rl_module_spec().catalog_class)

    def get_default_learner_class(self) -> Any:
        """The one that takes arrays."""
        return MarketLearner

    def validate(self) -> None:
        """Raises InputError for a setting that the sampler would otherwise ignore."""
        super().validate()
        connectors = self._env_to_module_connector, self._module_to_env_connector, self._learner_connector
        if any(connectors) or self.num_learners > 1 or self.clip_rewards or self.env is not MarketEnv:
            raise InputError(
                "ppo_config samples its own environment in arrays, with one learner, no connectors and no clipping of "
                "rewards. For those, give SlotModule to RLlib's own PPOConfig"
            )


class MarketPPO(PPO):  # type: ignore[misc]
    """`policy()` gives what it has learned as a strategy. If it needs Ray and none runs, it starts a local one."""

    @classmethod
    def get_default_config(cls) -> MarketPPOConfig:
        """`agents.ppo_config` fills it in."""
        return MarketPPOConfig()

    def __init__(self, config: Any = None, **options: Any) -> None:
        self._open = ExitStack()
        self.workers: Workers | None = None  # to sample on, in place of the env runners
        self.parts = PARTS
        self.rate_share = 1.0  # multiplies the learning rate
        self.past_policies: list[Policy] = []
        self.rounds = 0
        self.decisions = 0
        self.shadow_price = FIRST_SHADOW_PRICE
        self.dollars_per_unit: dict[str, float] = {}  # by role: the scale of the critic's estimates
        settings = config if isinstance(config, dict) else vars(config)  # a checkpoint and Tune give a dict
        if not ray.is_initialized() and any(settings.get(count) for count in REMOTE_PARTS):
            self._open.enter_context(ray_session())
        with without_starting_ray(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment rllib")  # which it does for each algorithm
            super().__init__(config, **options)

    def _setup_logdir(self) -> None:
        """Outside Tune, RLlib would leave an empty folder in the user's home."""
        if self._storage:
            super()._setup_logdir()
        else:
            self._logdir = self._open.enter_context(tempfile.TemporaryDirectory())

    def setup(self, config: Any) -> None:
        """Makes the networks."""
        torch.set_num_threads(1)
        super().setup(config)
        self.options = dict(config.env_config)
        self.options.pop("registered", None)
        overrides = self.options.pop("overrides", None)
        self.scenarios = [load(given, overrides) for given in listed_scenarios(self.options.pop("scenario"))]
        self.rivals = self.options.pop("rivals", None) or {}
        self.networks = {seat: config.policy_mapping_fn(seat, None) for seat in self.options.pop("learners")}
        self.spaces = spaces_named(self.options["spaces"])
        self.parts = max(PARTS, config.num_env_runners)
        self.set_dollars_per_unit(seating.stakes(self.scenarios[0], self.networks))

    def cleanup(self) -> None:
        """Also stops the Ray that it started."""
        super().cleanup()
        self._open.close()

    def on_learner(self, function: Callable[[MarketLearner], Any]) -> Any:
        """What a function of the learner returns, wherever that runs."""
        return next(iter(self.learner_group.foreach_learner(function))).get()

    def set_dollars_per_unit(self, by_role: dict[str, float]) -> None:
        """The bundled network keeps its own, so that a saved policy can give its value estimate in dollars."""
        self.dollars_per_unit = by_role
        units = {key: np.array([by_role[role_of(seat)]], np.float32) for seat, key in self.networks.items()}
        self.on_learner(lambda learner: learner.restore({f"{key}/{DOLLARS}/weights": units[key] for key in units}))

    def weights(self) -> dict[str, Any]:
        """A copy of each module's, by its id."""
        return dict(
            self.on_learner(lambda learner: {key: weights_of(own.unwrapped()) for key, own in learner.module.items()})
        )

    def policy(self) -> Policy:
        """A strategy that plays the likeliest action, with a copy of the weights as they are now."""
        modules = {key: self.get_module(key) for key in self.networks.values()}
        weights = self.weights()
        by_key = {
            key if key in (seat, role_of(seat)) else seat: weights[key] for seat, key in self.networks.items()
        }  # a policy's file names each network after a role or a seat
        kinds = {type(module) for module in modules.values()}
        if kinds == {SlotModule}:
            return Policy(by_key, self.spaces)
        if own := getattr(kinds.pop(), "from_file", None):
            return own.policy(by_key, self.spaces)  # type: ignore[no-any-return]
        raise InputError("only the bundled network makes a policy; seat yours with as_strategy(algo.get_module(ID))")

    def seats_in(self, scenario: Any) -> dict[str, str]:
        """The seats that learn in that scenario, each with its module."""
        if self.config.practice and not self.config.self_play:
            return seating.with_practice(scenario, self.networks, self.rivals)
        return self.networks

    def tasks(self, twins: int | None = None) -> list[Sampling]:
        """Each worker's share of the next iteration."""
        config = self.config
        rng = Random(f"{config.seed}/{self.rounds}") if config.seed is not None else Random()
        modules = {key: self.get_module(key) for key in self.networks.values()}
        has_own_credit = config.credit and all(
            learns_by_slot(modules[key]) and any(own.part.credited for own in layout_of(role_of(seat), self.spaces))
            for seat, key in self.networks.items()
        )
        twins = twins or (1 if has_own_credit else TWINS)
        weights = self.weights()
        parts = max(self.parts, len(self.scenarios))
        tasks = []
        for part in range(parts):
            scenario = self.scenarios[(self.rounds * parts + part) % len(self.scenarios)]
            networks = self.seats_in(scenario)
            decisions_a_seed = twins * scenario.ticks * len(networks) / len(self.networks)
            count = max(int(config.total_train_batch_size / (parts * decisions_a_seed)), 1)
            drawn = seating.self_play_rivals(scenario, networks, self.past_policies) if config.self_play else {}
            tasks.append(
                Sampling(
                    scenario=scenario,
                    networks=networks,
                    seeds=[TRAINING_SEEDS + rng.getrandbits(48) for _ in range(count)],
                    twins=twins,
                    options=self.options | {"rivals": drawn | dict(self.rivals)},
                    weights=weights,
                    specs={
                        key: RLModuleSpec.from_module(own) for key, own in modules.items() if not learns_by_slot(own)
                    },
                    dollars_per_unit=self.dollars_per_unit,
                    gamma=config.gamma,
                    gae_lambda=config.lambda_ if config.use_gae else 1.0,
                    credit=config.credit,
                    shadow_price=self.shadow_price,
                    state_fields=config.model_config.get("state_fields", 0),
                    keeps_steps=reporting.wants_episodes(self),
                )
            )
        self.rounds += 1
        return tasks

    @without_starting_ray()
    def step(self) -> Any:
        """As RLlib's."""
        return super().step()

    @without_starting_ray()
    def evaluate(self, *arguments: Any, **options: Any) -> Any:
        """As RLlib's."""
        return super().evaluate(*arguments, **options)

    @without_starting_ray()
    def restore_from_path(self, *arguments: Any, **options: Any) -> None:
        """As RLlib's."""
        super().restore_from_path(*arguments, **options)

    def training_step(self) -> None:
        """Sample whole episodes, and take PPO's epochs over them."""
        config = self.config
        tasks = self.tasks()
        metrics = MetricsLogger()
        with self.metrics.log_time(("timers", "env_runner_sampling_timer")):
            workers = self.workers or RunnerWorkers(self.env_runner_group)
            played = [sampled for groups in workers.map(sample, tasks) for sampled in groups]
        for sampled in played:
            reporting.log_episodes(metrics, sampled, self.networks, config.metrics_num_episodes_for_smoothing)
            if tasks[0].keeps_steps:
                reporting.call_back(self, metrics, sampled)
        self.metrics.aggregate([metrics.reduce()], key="env_runners")
        batches = {key: train_batch([sampled.batches[key] for sampled in played]) for key in played[0].batches}
        self.decisions += sum(len(batch["tick"]) for batch in batches.values())
        if paces := [batch["log_pace"].mean() for batch in batches.values() if "log_pace" in batch]:
            self.shadow_price = next_shadow_price(self.shadow_price, np.mean(paces))
            self.metrics.log_value("shadow_price", self.shadow_price, window=1)
        steps_so_far = self.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"))
        size = config.minibatch_size or config.total_train_batch_size
        settings = config.num_epochs, size, self.rate_share, tasks[0].seeds[0], steps_so_far
        with self.metrics.log_time(("timers", "learner_update_timer")):
            self.metrics.aggregate([self.on_learner(lambda own: own.descend(batches, *settings))], key="learners")
        self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group, inference_only=True)

    def get_state(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """RLlib's, and where the run has got to."""
        return dict(super().get_state(*arguments, **options), market={name: getattr(self, name) for name in OWN_STATE})

    @without_starting_ray()
    def set_state(self, state: dict[str, Any]) -> None:
        """Likewise."""
        super().set_state(state)
        for name, value in state.get("market", {}).items():
            setattr(self, name, value)
