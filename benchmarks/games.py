"""The games' figures: python games.py references | q_learning | ippo GAME RUN... | rllib

`references` rewrites the values that `agents.references` gives. `ippo` keeps its networks under out/games.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pettingzoo
from common import show, spread

import agents
from agents.analysis.measures import bid_curve
from agents.analysis.suite import BUDGETS, FLAGSHIP_GAMES
from agents.games.references import MEASURED
from agents.workers import Workers

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "docs" / "baselines"))

LABS = [f"tenant_{number}" for number in (0, *range(4, 12))]
BROKERS = ["broker_0", "broker_1"]
COMPANY = ["finops_0", "tenant_1", "tenant_2"]
CARTEL = "planner:usual=7,least=5.5"
FRESH_SEED = 700_000  # no tuning or training uses these
# By game and name: who plays which seats, and the seats whose mean dollars count.
REFERENCES = {
    "one_lab": {name: ({"tenant_0": name}, ["tenant_0"]) for name in ("best_constant", "planner", "expert")},
    "nine_labs": {
        "best_constant": (dict.fromkeys(LABS, "best_constant"), LABS),
        "competitive": ({}, LABS),
        "cartel": (dict.fromkeys(LABS, CARTEL), LABS),
        "defector": (dict.fromkeys(LABS[1:], CARTEL), ["tenant_0"]),
    },
    "two_brokers": {
        "best_constant": (dict.fromkeys(BROKERS, "best_constant"), BROKERS),
        "merchant": ({}, BROKERS),
        "joint_plan": (dict.fromkeys(BROKERS, "merchant:margin=1.5,slow_margin=1.6"), BROKERS),
    },
    "company": {
        "best_constant": (dict.fromkeys(COMPANY, "best_constant"), ["finops_0"]),
        "treasurer": ({}, ["finops_0"]),
        "treasurer_with_experts": (dict.fromkeys(COMPANY[1:], "expert"), ["finops_0"]),
    },
    "open_market": {
        f"{role}_{name}": ({f"{role}_0": name}, [f"{role}_0"])
        for role, best in {
            "tenant": "expert",
            "broker": "merchant",
            "finops": "treasurer",
            "operator": "site_manager",
        }.items()
        for name in ("best_constant", best)
    },
}


def dollars(game, seating, scored, seeds):
    days = (agents.Match(game, seed, seating, record=False).run().scores() for seed in seeds)
    return np.array([np.mean([scores[seat] for seat in scored]) for scores in days])


def reference(key):
    game, name = key
    return dollars(game, *REFERENCES[game][name], range(FRESH_SEED, FRESH_SEED + 300))


def references():
    keys = [(game, name) for game, names in REFERENCES.items() for name in names]
    with Workers() as workers:
        found = dict(zip(keys, workers.map(reference, keys)))
    show("Dollars in a day", ("game", "reference", "dollars"), [(*key, spread(days)) for key, days in found.items()])
    means = {game: {name: round(found[game, name].mean()) for name in names} for game, names in REFERENCES.items()}
    (ROOT / "agents" / "games" / MEASURED.name).write_text(json.dumps(means, indent=1) + "\n")


def q_run(key):
    import q_learning

    mechanism, seed = key
    env = pettingzoo.make("parallel", "gpu_market/repeated_auction-v0", overrides={"market.mechanism": mechanism})
    return np.mean(
        [0.05 * (action + 1) for action in q_learning.train(env, BUDGETS["repeated_auction"] // 2, seed).values()]
    )


def q_learners():
    with Workers() as workers:
        rows = [
            (name, spread(list(workers.map(q_run, [(name, seed) for seed in range(10)]))))
            for name in ("pay_as_bid", "uniform")
        ]
    show("Ten runs", ("mechanism", "last bid ($)"), rows)


def judge(game, policies):
    """One line on how a trained policy for each role does, on fresh seeds."""
    if game == "private_values":
        values = np.linspace(0.01, 0.99, 50)
        gap = np.abs(bid_curve(policies["tenant"], values) - values / 2).mean()
        return f"${gap:.3f} from the equilibrium; exploitability ${agents.exploitability(policies['tenant']):.4f}"
    if game == "reserve_price":
        match = agents.Match(game, FRESH_SEED, {"house_0": policies["house"]}, record=False)
        return f"reserve ${match.run(50).view('house_0').pool().reserve:.3f}"
    seats = agents.parallel_env(game).possible_agents
    seating = {seat: policies[seat.partition("_")[0]] for seat in seats}
    tested = seats if game == "company" else seats[:1]
    scored = ["finops_0"] if game == "company" else seats[:1]
    seeds = range(FRESH_SEED, FRESH_SEED + (500 if game in ("one_lab", "company") else 200))
    learned = dollars(game, seating, scored, seeds)
    constant = dollars(game, seating | dict.fromkeys(tested, "best_constant"), scored, seeds)
    line = f"${learned.mean():.0f}, a gain of {spread(learned - constant)} over the best constant action"
    if game == "nine_labs":
        line += f"; collusion index {agents.collusion_index(game, dollars(game, seating, seats, seeds).mean()):.2f}"
    return line


def ippo_run(game, run):
    import ippo
    import torch

    options = {"learners": ["house_0"]} if game == "reserve_price" else {}  # against truthful bidders
    gamma = 1.0 if game in FLAGSHIP_GAMES else 0.3  # in an auction, nothing lasts beyond the next tick
    make_env = partial(pettingzoo.make, "parallel", f"gpu_market/{game}-v0", **options)
    snapshots = ippo.train(make_env, ippo.Settings(BUDGETS[game], int(run), gamma=gamma))
    folder = ROOT / "out" / "games"
    folder.mkdir(parents=True, exist_ok=True)
    weights = {
        steps: {role: network.state_dict() for role, network in networks.items()}
        for steps, networks in snapshots.items()
    }
    torch.save(weights, folder / f"{game}_{run}.pt")
    policies = {role: agents.as_strategy(network.greedy) for role, network in snapshots[max(snapshots)].items()}
    print(f"{game}, run {run}, {max(snapshots):,} steps: {judge(game, policies)}", flush=True)


def rllib():
    import stock_ppo

    from agents.learning.ray_start import ray_session

    with ray_session():
        policy = stock_ppo.train("one_lab", 200_000)
    print(f"one_lab, stock RLlib: {judge('one_lab', {'tenant': policy})}")


if __name__ == "__main__":
    if sys.argv[1] == "ippo":
        for number in sys.argv[3:]:
            ippo_run(sys.argv[2], number)
    else:
        {"references": references, "q_learning": q_learners, "rllib": rllib}[sys.argv[1]]()
