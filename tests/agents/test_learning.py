import json
import os
import secrets
import subprocess
import sys
import time
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from safetensors.numpy import save_file

from agents.catalogue import Recipe
from agents.learning import single_seat  # noqa: F401  (registers the environment)
from agents.learning.network import first_weights, logits
from agents.learning.policy import Policy
from agents.learning.ray_start import loopback_environment, ray_session
from agents.learning.training import VALIDATION_SEEDS

pytestmark = pytest.mark.xdist_group("ray")
SHORT = "--set", "ticks=12"


@pytest.mark.parametrize("seat", ["tenant_0", "broker_0", "finops_0", "operator_0"])
def test_the_single_seat_env_passes_check_env(seat):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make("GpuMarket-v0", seat=seat).unwrapped, skip_render_check=True)


def test_the_vector_form_steps_through_resets():
    envs = gymnasium.make_vec("GpuMarket-v0", num_envs=3, scenario="tiny")
    envs.reset(seed=0)
    assert sum(envs.step(envs.action_space.sample())[2].sum() for _ in range(26)) == 6


def test_stable_baselines_learns_to_cut_idle_seats():
    from stable_baselines3 import PPO

    env = gymnasium.make(
        "GpuMarket-v0",
        scenario="finops_easy",
        overrides={"ticks": 2, "reward_scale": 1e-4, "seats.finops_0.organisation.weekly_overhead": 0},
    )
    model = PPO("MlpPolicy", env, n_steps=256, seed=0, learning_rate=2e-3).learn(2048)
    observation = env.reset(seed=0)[0]
    assert np.mean([model.predict(observation)[0][0] for _ in range(100)]) > 0.8


def test_the_stock_rllib_example_trains_every_role():
    example = Path(__file__).parents[2] / "docs/stock_rllib.py"
    printed = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    assert all(role in printed for role in ("tenant", "broker", "finops", "operator"))


def test_numpy_and_torch_agree():
    import torch

    luck = np.random.default_rng(0)
    weights = first_weights("tenant", 0)
    observations = luck.random((5, len(weights["fixed.gates"])), np.float32)
    theirs = logits({name: torch.tensor(array) for name, array in weights.items()}, torch.tensor(observations), torch)
    assert logits(weights, observations) == pytest.approx(theirs.numpy(), abs=2e-3)


def test_training_learns_what_the_default_action_misses(tmp_path):
    from agents import evaluate
    from agents.learning.training import Training
    from agents.workers import Workers
    from scenarios import load

    scenario = load("thermal_management", {"ticks": 12, "facility.ambient_c": 5, "seats.tenant_1": None})
    training = Training([scenario], ["operator_0"], tmp_path, 0, self_play=False, resume=False)
    training.progress.dollars_per_unit["operator"] = 1.0
    before = Policy(training.learner.weights())
    for _ in range(10):
        training.round(Workers(1), 1.0, decisions=2000)
    assert evaluate(Policy(training.learner.weights()), scenario, seeds=range(10), against=before)["gain_ci95"][0] > 0


def test_a_killed_run_resumes_and_its_export_scores_what_its_checkpoint_did(cli, tmp_path):
    command = (
        "train",
        "baseline",
        "job_mix",
        *SHORT,
        "--learn",
        "tenant_0,broker_0",
        "--self-play",
        "--workers",
        "1",
        "--out",
        str(tmp_path),
    )
    run = subprocess.Popen([sys.executable, "-m", "agents.cli", *command, "--minutes", "0.5"])
    progress = tmp_path / "progress.json"
    while run.poll() is None and not (progress.exists() and json.loads(progress.read_text())["rounds"]):
        time.sleep(0.1)
    run.kill()
    run.wait()
    before = json.loads(progress.read_text())
    assert "--resume" in cli.error(*command)
    assert "other seed" in cli.error(*command, "--resume", "--seed", 9)
    ended = cli.json(*command, "--minutes", 0.01, "--resume")
    assert ended["decisions"] > before["decisions"] > 0
    assert json.loads(progress.read_text())["curve"][: len(before["curve"])] == before["curve"]

    from agents import Match

    seats = dict.fromkeys(["tenant_0", "broker_0"], ended["policy"])
    scores = [
        Match("baseline", seed, seats, overrides={"ticks": 12}, record=False).run().scores()
        for seed in VALIDATION_SEEDS
    ]
    assert np.mean([score["tenant_0"] for score in scores]) == ended["tenant_0"]
    assert list(tmp_path.glob("tensorboard/events*")) and (tmp_path / "learning_curve.png").exists()


def test_a_policy_plays_without_ray_or_torch():
    code = "import sys; sys.modules.update(ray=None, torch=None); import agents\n"
    code += "print(agents.play('tiny', 0, {'tenant_0': 'pretrained'}))"
    assert (
        "3 completed" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    )


def test_what_cannot_be_used_says_what_to_do(cli, tmp_path, monkeypatch):
    path = tmp_path / "policy.safetensors"
    Policy({"broker": first_weights("broker", 0)}).save(path)
    assert "plays broker, so give it such a seat" in cli.error("run", "--seat", f"tenant_0={path}")
    save_file({"x": np.zeros(1)}, path, {"format": "gpu-market policy", "version": "1", "env_version": "7"})
    assert "train it again" in cli.error("evaluate", path)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "[train]" in cli.error("train", "--out", tmp_path)


def test_a_policy_rewritten_within_one_clock_tick_is_read_again(tmp_path):
    path = tmp_path / "policy.safetensors"
    for role in ("broker", "operator"):
        Policy({role: first_weights(role, 0)}).save(path)
        os.utime(path, ns=(0, 0))
        assert Recipe(str(path)).roles == (role,)


def test_a_local_ray_stays_on_loopback_and_out_of_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with ray_session(cpus=1) as ray:
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
        assert "type: local" in Path(os.environ["HOME"], "ray_bootstrap_config.yaml").read_text()
        sockets = [own for child in psutil.Process().children(recursive=True) for own in child.net_connections()]
        assert {own.raddr.ip.removeprefix("::ffff:") for own in sockets if own.raddr} <= {"127.0.0.1", "::1"}
    assert (os.environ["HOME"], list(tmp_path.iterdir())) == (str(tmp_path), [])


# `ray start` will not add a node to a cluster that is held to loopback, but Ray's test utility will.
TWO_NODES = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
cluster.add_node(num_cpus=1)
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def two_nodes(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        loopback_environment() as variables,
        subprocess.Popen([sys.executable, "-c", TWO_NODES], env=os.environ | variables, **pipes) as cluster,
    ):
        address = next(line for line in cluster.stdout if line.startswith("address")).split()[1]
        assert address.startswith("127.0.0.1:")
        yield address
        cluster.communicate()


NODES_USED = """
import sys, time, ray
from agents.workers import Workers
with Workers(2, sys.argv[1]) as workers:
    print(len(set(workers.map(lambda _: time.sleep(1) or ray.get_runtime_context().get_node_id(), range(10)))))
"""


def test_training_and_tournaments_spread_over_two_ray_nodes(cli, tmp_path, two_nodes):
    def python(*arguments):  # a process keeps the first cluster token that it reads
        return json.loads(subprocess.check_output([sys.executable, *map(str, arguments)], text=True))

    assert python("-c", NODES_USED, two_nodes) == 2
    on_ray = "--address", two_nodes, "--workers", 2, "--json", "--out"
    assert python("-m", "agents.cli", "train", "tiny", "--minutes", 0.01, *on_ray, tmp_path / "run")["decisions"] > 0
    cli("new", tmp_path / "mine.py")
    command = "tournament", tmp_path / "mine.py", tmp_path / "run/policy.safetensors", *SHORT, "--seeds", 3
    here = cli.json(*command, "--workers", 1, "--out", tmp_path / "here")
    assert python("-m", "agents.cli", *command, *on_ray, tmp_path / "ray") == here
