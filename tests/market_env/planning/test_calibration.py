"""Models and GPUs of your own, vLLM's results, prefix caching, plans and live servers."""

import json
import pickle
from itertools import takewhile
from random import Random

import pandas as pd
import pytest

from agents import Match, play
from agents.llm.live import Live, Server
from market_env import orders as o
from market_env.planning.calibration import predict_runs
from market_env.serving.prefixes import PrefixCache
from scenarios import load
from scenarios.errors import InputError
from scenarios.hardware import GPUS
from scenarios.models import LLMS
from scenarios.readers.benchmark_results import read_results
from scenarios.readers.formats.requests import read_requests
from scenarios.readers.measurements import Run
from scenarios.readers.models.reading import read_model

SERVICE = "seats.tenant_0.service."


def config_of(own):
    dense = {
        "model_type": "llama", "num_hidden_layers": own.layers, "hidden_size": own.hidden, "vocab_size": own.vocab,
        "num_attention_heads": own.heads, "num_key_value_heads": own.kv_heads, "intermediate_size": own.ffn_hidden,
        "head_dim": None if own.head_dim * own.heads == own.hidden else own.head_dim,
    }  # fmt: skip
    return json.dumps(dense)


@pytest.mark.parametrize("name", [name for name in LLMS if LLMS[name].experts == 1])
def test_a_bundled_shape_as_a_config_gives_the_same_prediction(write, name):
    models = name, read_model(write("config.json", config_of(LLMS[name])))
    bundled, own = predict_runs(
        [Run(gpu="B200", tp=4 + 4 * ("405" in name), model=own, concurrency=8, output_tokens=99) for own in models]
    )
    assert bundled.tolist() == own.tolist()


def test_a_scenario_holds_its_own_gpu_and_model_and_says_that_they_are_not_validated(write, monkeypatch):
    write("mine/config.json", config_of(LLMS["Llama-3-8B"]).replace('layers": 32', 'layers": 30'))
    text = """extends: static_workload
ticks: 4
datasheets: [{name: Mine, memory_gib: 192, bandwidth_gb_s: 5300, fp16_tflop_s: 1300}]
nodes: [{gpu: Mine}]
seats: {tenant_0: {service: {model: mine}}}"""
    sent = pickle.dumps(load(write("mine.yaml", text)))
    with pytest.raises(InputError, match="already stands for a GPU with other figures"):
        load(write("other.yaml", text.replace("192", "96")))
    del GPUS["Mine"]  # as in another process
    summary = play(pickle.loads(sent)).summary
    assert summary["seats"]["tenant_0"]["requests"]["slo_compliance"] > 0.9
    assert ["Not validated" in own for own in summary["warnings"]] == [True, True]
    del GPUS["Mine"]


RESULT = {
    "model_id": "meta-llama/Llama-3.1-8B-Instruct", "num_prompts": 1000, "request_rate": "inf", "max_concurrency": 16,
    "completed": 1000, "total_input_tokens": 10**6, "total_output_tokens": 200_000, "output_throughput": 1550,
}  # fmt: skip


@pytest.fixture
def read(write):
    return lambda *each: (
        read_results(write("r.json", "\n".join(json.dumps(RESULT | own) for own in each)), {"gpu": "H100"}).runs
    )


def test_vllm_leaves_out_the_clients_queue_and_counts_speculation(read):
    drafts = {"spec_decode_acceptance_length": 2.53, "spec_decode_num_drafts": 790, "spec_decode_draft_tokens": 2370}
    closed, held, slow, speculating = predict_runs(read({}, {"request_rate": 50}, {"request_rate": 2}, drafts))
    assert held.tolist() == closed.tolist() and held[1] == pytest.approx(10.1, rel=0.1)
    # Requests of one length end together, so their prompts queue; 81 ms is the wait when lengths vary.
    assert held[0] < 100 and predict_runs(read({"total_output_tokens": 200_001}))[0][0] == pytest.approx(81, rel=0.1)
    assert slow[2] == pytest.approx(400, rel=0.01) and speculating[1] == pytest.approx(6.6, rel=0.1)


@pytest.mark.parametrize(
    ("name", "model", "bits"),
    [
        ("Meta-Llama-3.1-8B-Instruct-quantized.w8a8", "Llama-3-8B", 8),
        ("Meta-Llama-3.1-70B-quantized.w4a16", "Llama-3-70B", 4),
        ("Qwen/Qwen2.5-7B-Instruct-GPTQ-Int8", "Qwen2-7B", 8),
        ("Qwen3-32B-AWQ", "Qwen3-32B", 4),
        ("meta-llama/Llama-2-7b-hf", "Llama-7B", 16),
    ],
)
def test_a_checkpoints_name_gives_its_model_and_width(read, name, model, bits):
    assert [(own.model, own.weight_dtype) for own in read({"model_id": name})] == [(model, bits)]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"ramp_up_strategy": "linear"}, "ramps up"),
        ({"burstiness": 0.2, "request_rate": 2}, "Poisson"),
        ({"completed": 9}, "failed"),
    ],
)
def test_a_run_whose_means_mislead_is_refused(read, change, why):
    with pytest.raises(InputError, match=f"run 2: .*{why}"):
        read({}, change)


@pytest.mark.parametrize(("gpu", "small"), [("A100", True), ("L40S", True), ("H100", False)])
def test_vllms_defaults_go_by_the_gpu(gpu, small):
    run = Run(gpu=gpu, model="Llama-3-8B", concurrency=512, input_tokens=200, output_tokens=200)
    usual, given = predict_runs([run, run.model_copy(update={"max_num_seqs": 256, "max_batched_tokens": 2048})])
    assert (usual.tolist() == given.tolist()) == small


def test_mooncakes_hits_are_those_of_stack_distances(data):
    requests = [tuple(own) for own in read_requests(data / "requests/mooncake_conversation_trace.jsonl").blocks]

    def hits(capacity, requests):
        cache, count = PrefixCache(), 0
        for blocks in requests:
            count += cache.hits(blocks)
            cache.keep(blocks, 1, capacity)
        return count

    assert (hits(1e9, requests), sum(map(len, requests))) == (105_710, 288_500)
    stack, depths = [], []  # Mattson: a block hits in any cache that is larger than its depth
    for blocks in requests[:800]:
        place = {block: depth for depth, block in enumerate(stack)}
        depths += [place[block] for block in blocks if block in place]
        stack = list(dict.fromkeys([*blocks, *stack]))[:8000]
    found = [hits(size, requests[:800]) for size in (8000, 2000, 300)]
    assert found == [sum(depth < size for depth in depths) for size in (8000, 2000, 300)] and found[0] > found[2] > 0


@pytest.mark.parametrize("backend", ["per_tick", "request_level"])
def test_a_cache_warms_up_and_is_lost_with_its_replica(backend):
    service = {
        "backend": backend,
        "prefix_share": 0.75,
        "prefixes": 50,
        "requests_per_s": 10,
        "startup_s": 0,
        "timeout_s": 0.5,
    }
    match = Match("static_workload", overrides={SERVICE + key: own for key, own in service.items()})

    def share(gpus=1):
        match.step({"tenant_0": [o.bid_for_capacity(1, 9)] * gpus})
        own = match._episode.game.services[0]
        return own.report.cached_tokens / (512 * own.arrived)

    shares = [share() for _ in range(12)]
    assert shares[0] == pytest.approx(0.75 / 2.718, abs=0.1) and shares[-1] == pytest.approx(0.75, abs=0.04)
    assert share(0) == 0 and share() < 0.6


@pytest.mark.parametrize("backend", ["per_tick", "request_level"])
def test_a_traces_repeated_blocks_need_no_prefill(write, backend):
    rows = [
        {"timestamp": 500 * at, "input_length": 10_300, "output_length": 9, "hash_ids": [*range(20), 99 + at]}
        for at in range(40)
    ]
    changes = {"ticks": 5, SERVICE + "backend": backend, SERVICE + "slo_ttft_ms": 150}
    changes[SERVICE + "trace"] = str(write("trace.jsonl", "\n".join(map(json.dumps, rows))))
    on, off = (
        play("static_workload", overrides=changes | {SERVICE + "prefix_caching": own}).summary for own in (True, False)
    )
    assert (
        on["seats"]["tenant_0"]["requests"]["slo_compliance"]
        > 0.7
        > off["seats"]["tenant_0"]["requests"]["slo_compliance"]
        == 0
    )


@pytest.fixture
def plan(cli, write):
    rng = Random(0)
    rows = [f"{at / 60:.3f},{rng.randint(200, 2000)},{rng.randint(20, 60)}" for at in range(1200)]
    path = write("trace.csv", "\n".join(["arrival_s,prompt_tokens,output_tokens", *rows]))
    return lambda *options, model="Llama-3-8B": cli.json(
        "serving", "plan", "--model", model, "--requests", path, *options
    )


def test_a_plan_meets_its_target_and_one_replica_fewer_does_not(plan, tmp_path):
    found = plan("--price", "A100=1", "--price", "H100=9", "--max-gpus", 16, "--out", tmp_path / "plan.html")
    best = found["best"]
    assert best["gpu"] == "A100" and best["slo_compliance"] >= 0.99 > best["with_one_fewer"] and best["replicas"] > 1
    assert best["dollars_per_hour"] == best["gpus"] <= found["gpus_with_margin"]
    assert found["dollars_per_million_tokens"] == pytest.approx(best["gpus"] / (60 * 3600 * 1140 / 1e6), rel=0.03)


@pytest.mark.parametrize(
    ("options", "model", "limit"),
    [
        ((), "Llama-3-70B", "Memory"),
        (("--tpot-ms", 1), "Llama-3-8B", "time per token"),
        (("--ttft-ms", 20), "Llama-3-8B", "time to first token"),
        ((), "Llama-3-8B", "limit of 1 GPUs"),
    ],
)
def test_a_plan_that_cannot_be_met_names_the_limit(plan, options, model, limit):
    found = plan("--price", "A100=1", "--max-gpus", 1, *options, model=model)
    assert found["best"] is None and limit in found["obstacle"]


def test_measure_writes_what_calibrate_reads(cli, stand_in, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli(
        "serving",
        "measure",
        "--url",
        stand_in.url,
        "--model",
        "Llama-3-8B",
        "--gpu",
        "H100",
        "--output-tokens",
        5,
        "--rounds",
        1,
    )
    rows = pd.read_csv("measured.csv")
    assert rows.concurrency.tolist() == [1, 4, 16] and len(stand_in.asked) == 22 and (rows.ttft_ms >= 50).all()
    assert "Fitted to 3 of 3" in cli("serving", "calibrate", "measured.csv")


@pytest.mark.parametrize("mood", ["fine", "slow", "limited", "broken", "nonsense"])
def test_a_live_servers_failures_are_dropped_requests_and_it_keeps_to_its_tokens(stand_in, mood):
    stand_in.mood, live = (
        mood,
        Live(Server(stand_in.url, "m", 0.3 if mood == "slow" else 30), 400, window_s=0.05, scale=0.02),
    )
    changes = {"ticks": 8, SERVICE + "slo_ttft_ms": 1e5, SERVICE + "slo_tpot_ms": 1e5}
    served = play("static_workload", overrides=changes, serving_backend=live).summary["seats"]["tenant_0"]["requests"]
    assert (served["slo_compliance"], served["dropped"]) == ((1, 0) if mood == "fine" else (0, served["arrived"]))
    assert live.ran_out and 0 < len(stand_in.asked) <= 400 // 75


@pytest.mark.parametrize("capacity", [0, 7, 40])
def test_the_prefix_cache_holds_what_a_plain_lru_list_would(capacity):
    rng = Random(capacity)
    cache, newest_first = PrefixCache(), []
    for _ in range(1500):
        family = rng.randrange(30)
        blocks = tuple(100 * family + block for block in range(rng.randrange(1, 6)))
        assert cache.hits(blocks) == len(list(takewhile(newest_first.__contains__, blocks)))
        cache.keep(blocks, 1, capacity)
        newest_first = list(dict.fromkeys([*blocks, *newest_first]))[:capacity]
    assert len(cache.log) < 1000
