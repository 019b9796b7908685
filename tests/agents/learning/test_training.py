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

import agents
from agents import Match, evaluate, parallel_env
from agents.catalogue import Recipe
from agents.learning import single_seat  # noqa: F401  (registers the environment)
from agents.learning.ray_start import loopback_environment, ray_session
from agents.learning.validation import Validation
from agents.policies.network import first_weights, logits
from agents.policies.policy import Policy, read_arrays
from agents.workers import Workers
from market_env import observation_fields
from market_env.spaces.roles import spaces_named
from scenarios import load
from scenarios.errors import InputError

pytestmark = pytest.mark.xdist_group("ray")
DOCS = Path(__file__).parents[3] / "docs"
SHORT = "--set", "ticks=12"
QUICKLY = "--validation-seeds", "2"


@pytest.mark.parametrize("seat", ["tenant_0", "broker_0", "finops_0", "operator_0"])
def test_the_single_seat_env_passes_check_env(seat):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gymnasium.make("GpuMarket-v1", seat=seat).unwrapped, skip_render_check=True)


def test_the_vector_form_steps_through_resets():
    envs = gymnasium.make_vec("GpuMarket-v1", num_envs=3, scenario="tiny")
    envs.reset(seed=0)
    assert sum(envs.step(envs.action_space.sample())[2].sum() for _ in range(26)) == 6


def test_stable_baselines_learns_to_cut_idle_seats():
    from stable_baselines3 import PPO

    env = gymnasium.make(
        "GpuMarket-v1",
        scenario="finops_easy",
        overrides={"ticks": 2, "reward_scale": 1e-4, "seats.finops_0.organisation.weekly_overhead": 0},
    )
    model = PPO("MlpPolicy", env, n_steps=256, seed=0, learning_rate=2e-3).learn(2048)
    observation = env.reset(seed=0)[0]
    assert np.mean([model.predict(observation)[0][0] for _ in range(100)]) > 0.8


STOCK = """
import json, runpy, sys
from pathlib import Path
from agents.learning.ray_start import ray_session

own = {"overrides": {"ticks": 24, "reward_scale": 1}, "seeds": [0, 1]}
config = runpy.run_path(sys.argv[1])["build"]()
config.training(train_batch_size_per_learner=128, minibatch_size=128)
config.evaluation(evaluation_interval=9, evaluation_duration=2, evaluation_config={"explore": False, "env_config": own})
with ray_session(cpus=1):
    algorithm = config.build_algo()
    algorithm.train()
    algorithm.save_to_path(Path("checkpoint").absolute())
    print(json.dumps(algorithm.evaluate()["env_runners"]["module_episode_returns_mean"], default=float))
"""


def test_a_stock_rllib_checkpoint_enters_a_tournament_with_the_rewards_that_rllib_gave(cli, tmp_path):
    assert len((DOCS / "stock_rllib.py").read_text().splitlines()) < 30
    printed = subprocess.check_output([sys.executable, "-c", STOCK, DOCS / "stock_rllib.py"], cwd=tmp_path, text=True)
    path = tmp_path / "stock.safetensors"
    assert "broker_0, tenant_0" in cli("export", tmp_path / "checkpoint", "--out", path)
    scenario, both = load("baseline", {"ticks": 24}), dict.fromkeys(["tenant_0", "broker_0"], path)
    ours = [Match(scenario, seed, both).run().scores() for seed in (0, 1)]
    theirs = json.loads(printed.splitlines()[-1])
    assert {seat: np.mean([own[seat] for own in ours]) for seat in both} == pytest.approx(theirs, abs=1e-3)
    board = cli.json(
        "tournament", path, "--set", "ticks=24", "--seeds", "0:2", "--workers", 1, "--out", tmp_path / "out"
    )
    assert board["leaderboard"][0]["mean"] == pytest.approx(evaluate(path, scenario, seeds=range(2))["mean"])
    assert "found no RLlib module" in cli.error("export", tmp_path / "out", "--out", path)


def test_a_run_in_steps_repeats_exactly_with_a_network_for_each_seat(cli, write, tmp_path):
    config = write("ppo.yaml", "train_batch_size: 400\nentropy_coeff: 0.01\nlr: 0.003\n")
    command = (
        "train",
        "thin_market",
        *SHORT,
        "--learn",
        "tenant_0,tenant_1",
        "--per-seat",
        *QUICKLY,
        "--steps",
        1500,
        "--workers",
        1,
    )
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        cli(*command, "--config", config, "--seed", seed, "--out", tmp_path / name)
    a, b, c = (Policy.load(tmp_path / name / "policy.safetensors").by_role for name in "abc")
    assert list(a) == ["tenant_0", "tenant_1"]
    assert all((a[seat][name] == b[seat][name]).all() for seat in a for name in a[seat])
    assert (a["tenant_0"]["policy.out.w"] != c["tenant_0"]["policy.out.w"]).any()
    assert "other ppo" in cli.error(*command, "--resume", "--out", tmp_path / "a")
    assert "rate: unknown key" in cli.error(*command, "--config", write("bad.yaml", "rate: 1"), "--out", tmp_path / "d")


def test_a_users_module_trains_and_plays_from_its_folder(cli, write, tmp_path):
    command = "train", "tiny", "--steps", 600, "--config", write("ppo.yaml", "train_batch_size: 400"), "--workers", 1
    command += QUICKLY
    ended = cli.json(*command, "--module", DOCS / "own_module.py", "--out", tmp_path / "run")
    assert evaluate(ended["policy"], "tiny", seeds=range(2))["mean"] == pytest.approx(ended["tenant_0"])
    wrong = write("wrong.py", (DOCS / "own_module.py").read_text().replace("sum(choices)", "3"))
    assert "it must give 200 logits" in cli.error(*command, "--module", wrong, "--out", tmp_path / "wrong")


def test_a_users_module_trains_on_the_spaces_that_were_asked_for_or_is_refused(cli, write, tmp_path):
    command = "train", "one_lab", *SHORT, "--steps", 1, "--config", write("ppo.yaml", "train_batch_size: 50"), *QUICKLY
    ended = cli.json(*command, "--module", DOCS / "own_module.py", "--workers", 2, "--out", tmp_path / "run")
    assert read_arrays(tmp_path / "run/weights.safetensors", "module")[1]["spaces"] == "compact"
    assert Match("one_lab", 0, {"tenant_0": ended["policy"]}).run(3).tick == 3
    discrete = write("discrete.py", (DOCS / "own_module.py").read_text().replace("isinstance(", "not isinstance("))
    assert "in compact are a Box" in cli.error(*command, "--module", discrete, "--workers", 1, "--out", tmp_path / "no")


def test_the_graph_network_hears_from_relatives_alone_and_plays_graphs_of_any_size():
    jobs = [
        {"name": name, "gpus": 1, "duration_s": 60, "value": 9 - at, "depends_on": parents}
        for at, (name, parents) in enumerate([("a", []), ("b", []), ("c", ["b"])])
    ]
    observation = parallel_env(load("tiny", {"jobs": jobs}), spaces="graph").reset(seed=0)[0]["tenant_0"]
    names = [name for name, _ in observation_fields("tenant", "graph")]
    seen = dict(zip(names, observation))
    assert [seen[name] for name in ("edge_0.parent", "edge_0.child", "edge_1.child", "job_1.ready", "job_2.ready")] == [
        0.25,
        0.75,
        0,
        1,
        0,
    ]
    graph = spaces_named("graph").of("tenant")
    weights, cut = first_weights("tenant", 0, "graph"), observation.copy()
    cut[names.index("edge_0.parent") : names.index("edge_1.parent")] = 0
    assert (logits(weights, observation[None]) != logits(weights, cut[None])).any(2)[0].nonzero()[0].tolist() == [
        len(graph.heads) - graph.slots
    ]
    wide = {"seats.tenant_0.arrivals.0.workflow_jobs": [50, 64], "seats.tenant_0.arrivals.0.gpus": 200, "ticks": 8}
    assert Match("deep_graphs", 0, {"tenant_0": Policy({"tenant": weights}, "graph")}, overrides=wide).run().done


def test_exploit_can_train_a_best_response(cli, tmp_path):
    options = "--learn", "--minutes", 0.01, "--effort", 0.05, "--seeds", 2, "--workers", 1, "--out", tmp_path / "x.py"
    learned = cli.json("exploit", "tiny", "--mechanism", "pay_as_bid", *options)["learned"]
    assert learned["gain"] > 0 and learned["gain"] + learned["others"]["house"] == pytest.approx(
        learned["welfare_change"]
    )


@pytest.mark.parametrize("spaces", ["flat", "graph"])
def test_numpy_and_torch_agree(spaces):
    import torch

    rng = np.random.default_rng(0)
    weights = first_weights("tenant", 0, spaces)
    observations = rng.integers(5, size=(5, len(weights["fixed.gates"]))).astype(np.float32) / 4
    theirs = logits({name: torch.tensor(array) for name, array in weights.items()}, torch.tensor(observations), torch)
    assert logits(weights, observations) == pytest.approx(theirs.numpy(), abs=2e-3)


def test_training_learns_what_the_default_action_misses(tmp_path):
    from agents.learning.settings import PpoSettings
    from agents.learning.training import Method, Training
    from agents.workers import Workers

    scenario = load("thermal_management", {"ticks": 12, "facility.ambient_c": 5, "seats.tenant_1": None})
    method = Method(ppo=PpoSettings(train_batch_size=2000))
    training = Training([scenario], ["operator_0"], tmp_path, 0, self_play=False, resume=False, method=method)
    training.learner.set_dollars_per_unit({"operator": 1.0})
    before = training.learner.policy()
    for _ in range(10):
        training.round(Workers(1), 1.0)
    assert evaluate(training.learner.policy(), scenario, seeds=range(10), against=before)["gain_ci95"][0] > 0


def test_a_killed_run_resumes_and_its_export_scores_what_its_checkpoint_did(cli, write, tmp_path):
    command = (
        "train",
        "baseline",
        "job_mix",
        *SHORT,
        "--learn",
        "tenant_0,broker_0",
        "--self-play",
        *QUICKLY,
        "--config",
        str(write("ppo.yaml", "train_batch_size: 400")),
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

    seats = dict.fromkeys(["tenant_0", "broker_0"], ended["policy"])
    scores = [
        Match("baseline", seed, seats, overrides={"ticks": 12}, record=False).run().scores()
        for seed in Validation(load(), {}, 2).seeds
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
    save_file({"tenant/x": np.zeros(1)}, path, {"format": "gpu-market policy", "version": "2", "spaces_version": "7"})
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
import os, sys
from ray.cluster_utils import Cluster
os.chdir(sys.argv[1])
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
os.chdir(sys.argv[2])
cluster.add_node(num_cpus=1)
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def two_nodes(monkeypatch, tmp_path_factory):
    command = [sys.executable, "-c", TWO_NODES, tmp_path_factory.mktemp("head"), tmp_path_factory.mktemp("node")]
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        loopback_environment() as variables,
        subprocess.Popen(command, env=os.environ | variables, **pipes) as cluster,
    ):
        address = next(line for line in cluster.stdout if line.startswith("address")).split()[1]
        assert address.startswith("127.0.0.1:")
        yield address
        cluster.communicate()


NODES_USED = """
import sys, time, ray
from agents.learning.ray_workers import RayWorkers
with RayWorkers(2, sys.argv[1]) as workers:
    print(len(set(workers.map(lambda _: time.sleep(1) or ray.get_runtime_context().get_node_id(), range(10)))))
"""


def test_training_and_tournaments_spread_over_two_ray_nodes(cli, write, tmp_path, two_nodes, monkeypatch):
    """Every path is relative, so it means nothing in the nodes' own folders."""

    def python(*arguments):  # a process keeps the first cluster token that it reads
        return json.loads(subprocess.check_output([sys.executable, *map(str, arguments)], text=True))

    monkeypatch.chdir(tmp_path)
    assert python("-c", NODES_USED, two_nodes) == 2
    write("mine.json", "0.4")
    write("_shade.py", "SHARE = float(open('mine.json').read())")
    cli("new", "mine.py")
    write("mine.py", "from _shade import SHARE\n" + Path("mine.py").read_text().replace("0.5", "SHARE"))
    on_ray = "--address", two_nodes, "--workers", 2, "--json", "--out"
    training = "train", *SHORT, "--steps", 100, "--config", write("ppo.yaml", "train_batch_size: 100"), *QUICKLY
    rivals = "--rival", "tenant_1=mine.py", "--rival", "tenant_2=other.safetensors"
    Policy.load(Path(agents.__file__).parent / "scripted/pretrained.safetensors").save(Path("other.safetensors"))
    assert python("-m", "agents.cli", *training, *rivals, *on_ray, "run")["verdict"]["episodes"] > 0
    command = "tournament", "mine.py", "run/policy.safetensors", *SHORT, "--seeds", "0:3"
    here = cli.json(*command, "--workers", 1, "--out", "here")
    assert python("-m", "agents.cli", *command, *on_ray, "ray") == here
    pages = [sorted(page.name for page in Path(out).glob("episodes/*.html")) for out in ("here", "ray")]
    assert pages[0] == pages[1] != []


def test_a_network_can_start_from_any_choices_and_hold_some():
    from agents.learning.settings import PpoSettings

    def first_scores(start, hold=()):
        config = agents.ppo_config("thin_market", ["operator_0"], settings=PpoSettings(start=start, hold=hold))
        policy = config.build_algo().policy()
        observation = parallel_env("thin_market", learners=["operator_0"]).reset(seed=0)[0]["operator_0"]
        return policy.scores("operator", observation[None])[0]

    assert first_scores({}).argmax(1)[:4].tolist() == [4, 2, 1, 3]
    scores = first_scores({"gather": 0} | {f"nodes_{slot}": 1 for slot in range(16)}, ["gather"])
    assert scores.argmax(1)[:4].tolist() == [4, 0, 1, 1]
    likeliest = np.exp(scores).max(1) / np.exp(scores).sum(1)
    assert likeliest[1] == 1 and likeliest[0] < 0.9
    for start, message in (({"gahter": 0}, "gather"), ({"gather": 4}, "from 0 to 3")):
        with pytest.raises(InputError, match=message):
            first_scores(start)


def test_the_learning_rate_falls_in_every_epoch(tmp_path):
    from agents.learning.settings import PpoSettings
    from agents.learning.training import Method, Training
    from agents.workers import Workers

    method = Method(ppo=PpoSettings(train_batch_size=64))
    run = Training([load("tiny")], ["tenant_0"], tmp_path, seed=0, self_play=False, resume=False, method=method)

    def moved(rate_share):
        before = run.learner.policy().by_role["tenant"]
        run.round(Workers(1), rate_share)
        return max(np.abs(after - before[name]).max() for name, after in run.learner.policy().by_role["tenant"].items())

    assert moved(0.0) == 0 < moved(1.0)


def test_a_learner_is_held_against_its_seats_script_with_the_scenarios_parameters():
    world = load("company", {"ticks": 24})
    scores = Validation(world, {}, 1).scores({"finops_0": "treasurer"}, Workers(1), range(1))
    as_seated, untuned = (
        Match(world, 0, seats).run().scores()["finops_0"] for seats in ({}, {"finops_0": "treasurer"})
    )
    assert scores["finops_0"].tolist() == [as_seated] != [untuned]
