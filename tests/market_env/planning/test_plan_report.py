"""Plans, predictions and scenarios refuse the same deployments, and a plan's commands would start."""

import json
import re
from dataclasses import replace

import pytest

from agents import play
from market_env.serving.deployment import Deployment
from scenarios import InputError
from scenarios.models import LLMS

SERVICE = "seats.tenant_0.service."
SMALL = LLMS["Llama-3-8B"]
SIX_KV_HEADS = replace(SMALL, heads=24, kv_heads=6).named("m")
BLOCKED = replace(SMALL, ffn_hidden=1536, checkpoint_bits=8, common_bytes=10**9, scale_block=128).named("m")


@pytest.fixture
def plan(cli, write):
    def plan(model, *options, per_s=1, prompt=300, seconds=20):
        rows = [f"{index / per_s},{prompt},50" for index in range(seconds * per_s)]
        trace = write("trace.csv", "\n".join(["arrival_s,prompt_tokens,output_tokens", *rows]))
        return cli.json("serving", "plan", "--model", model, "--requests", trace, *options)

    return plan


@pytest.mark.parametrize(
    ("model", "tp", "tier", "tokens", "cause"),
    [
        (replace(SMALL, layers=172).named("m"), 1, "FP16", 100, r"71\.8 GiB of weights .* 73\.6 \(92% of 80"),
        (SIX_KV_HEADS, 4, "FP16", 100, "6 KV heads and 4 GPUs"),
        ("Qwen2-7B", 8, "FP16", 100, "28 attention heads"),
        ("Llama-7B", 1, "FP16", 5000, "context of 4,096"),
        ("gpt-oss-120b", 2, "INT8", 100, "already quantized"),
        (BLOCKED, 8, "FP16", 100, "blocks of 128"),
    ],
)
def test_a_prediction_and_a_scenario_refuse_what_would_not_start(cli, write, model, tp, tier, tokens, cause):
    runs = write(
        "runs.csv", f'gpu,model,tp,weight_dtype,input_tokens,output_tokens\nH100,"{model}",{tp},{tier},{tokens},9'
    )
    assert re.search(cause, cli.error("serving", "predict", runs))
    service = {
        "model": model,
        "tp": tp,
        "settings": {"quantization_tier": tier},
        "lengths": [{"prompt_tokens": [1, tokens]}],
    }
    with pytest.raises(InputError, match=cause):
        play("static_workload", overrides={SERVICE + name: value for name, value in service.items()})


def test_a_replica_fits_in_a_node_or_fills_whole_ones():
    assert Deployment("H100", "Llama-3-70B", 8, gpus_per_node=4).tp == 8
    with pytest.raises(InputError, match="node of 3 GPUs"):
        Deployment("H100", "Llama-3-70B", 4, gpus_per_node=3)


def test_a_batch_job_on_an_awkward_gang_runs_as_several_replicas():
    def duration_s(gpus):
        job = {"name": "b", "gpus": gpus, "batch": {"requests": 90_000}, "deadline_s": 9e4, "value": 9}
        return play("tiny", overrides={"jobs": [job]}).jobs.duration_s[0]

    assert duration_s(3) == pytest.approx(duration_s(1) / 3)


def test_a_quantized_checkpoint_is_planned_as_it_is_stored(plan):
    best = plan("gpt-oss-120b", "--price", "H100=2", "--fp8")["best"]
    assert best["gpus"] == 1 and "--quantization" not in best["vllm_flags"]
    assert best["commands"] == [[f"vllm serve openai/gpt-oss-120b {best['vllm_flags']}"]]


def test_the_cache_holds_one_request_of_the_printed_length(plan):
    best = plan(
        "Llama-3-8B", "--price", "L4=1", "--max-gpus", 1, "--ttft-ms", 9e4, "--tpot-ms", 9e3, prompt=17_000, seconds=2
    )["best"]
    cache_tokens = (0.92 * 22.5 - 2.5 - 14.96) * 2**30 / 131_072
    assert 17_050 <= best["max_model_len"] <= cache_tokens + 30
    assert f"--max-model-len {best['max_model_len']} " in best["vllm_flags"]


def test_only_valid_widths_are_tried_and_a_prompt_past_the_context_is_rejected(plan):
    assert {option["tp"] for option in plan(SIX_KV_HEADS, "--price", "H100=2")["confirmed"]} == {1, 2}
    assert "would reject 20 of the 20" in plan("Llama-7B", "--price", "H100=2", prompt=4090)["obstacle"]


def test_each_node_gets_commands_and_each_replica_of_experts_is_its_own_server(plan):
    options = "--price", "A100=1", "--gpus-per-node", 2
    dense = plan("Qwen3-14B", *options, per_s=30, prompt=1000, seconds=10)["best"]
    ranks = [int(re.search(r"data-parallel-size (\d+)", command)[1]) for (command,) in dense["commands"]]
    assert sum(ranks) == dense["replicas"] and max(ranks) * dense["tp"] == 2 < dense["gpus"]
    experts = replace(SMALL, experts=4, experts_per_token=2).named("m")
    routed = plan(experts, *options, per_s=40, prompt=1000, seconds=10)["best"]
    servers = [command for node in routed["commands"] for command in node]
    assert len(servers) == routed["replicas"] > 1 and "data-parallel" not in "".join(servers)


def test_a_break_even_is_stated_only_within_the_traffic_that_was_served(plan):
    expensive, cheap = (plan("Llama-3-8B", "--price", "H100=2", "--api-price", price) for price in (0.2, 3))
    assert expensive["api_is_cheaper"] and expensive["break_even_traffic_share"] is None
    assert cheap["break_even_traffic_share"] == pytest.approx(2 / (20 * 350 / 19 * 3600 / 1e6) / 3)


def test_a_source_column_changes_no_prediction(cli, write):
    runs = write("runs.csv", "gpu,model,output_tokens,source\nH100,Llama-3-8B,99,inferencemax\nH100,Llama-3-8B,99,me")
    first, second = (line.split(",")[-3:] for line in cli("serving", "predict", runs).splitlines()[1:])
    assert first == second


RESULT = {
    "model_id": "Qwen/Qwen3-8B-FP8", "num_prompts": 900, "request_rate": "inf", "max_concurrency": 4, "failed": 0,
    "completed": 100, "total_input_tokens": 50_000, "total_output_tokens": 10_000, "output_throughput": 550,
    "duration": 18.2, "mean_ttft_ms": 30, "mean_tpot_ms": 7,
}  # fmt: skip
AIPERF = {
    "request_count": {"avg": 100}, "request_throughput": {"avg": 100 / 18.2}, "output_token_throughput": {"avg": 550},
    "time_to_first_token": {"unit": "s", "avg": 0.03}, "inter_token_latency": {"unit": "ms", "avg": 7},
    "input_sequence_length": {"avg": 500}, "output_sequence_length": {"avg": 100},
    "input_config": {"endpoint": {"model_names": ["Qwen/Qwen3-8B-FP8"]}, "loadgen": {"concurrency": 4}},
}  # fmt: skip


def test_vllms_and_aiperfs_results_give_one_profile_and_inferences_are_shown(cli, write, tmp_path):
    for name, result in (("vllm", RESULT), ("aiperf", AIPERF)):
        said = cli(
            "serving", "calibrate", write("r.JSON", json.dumps(result)), "--gpu", "H100", "--out", tmp_path / name
        )
        assert "taken to be Qwen3-8B" in said and "8-bit weights" in said
    assert (tmp_path / "vllm").read_text() == (tmp_path / "aiperf").read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_id": "Qwen/Qwen3-VL-8B"}, "--model"),
        ({"model_id": "me/Llama-3-8B-pruned-to-4B"}, "--model"),
        ({"model_id": "me/llama-0.7b"}, "--model"),
        ({"failed": 20}, "failed"),
        ({"duration": 300}, "paced"),
        ({"duration": 300, "max_concurrency": None}, "paced"),
        ({"max_concurrency": None, "max_concurrent_requests": 9}, "paced"),
    ],
)
def test_a_result_that_would_mislead_is_refused(cli, write, tmp_path, change, cause):
    path = write("r.json", json.dumps(RESULT | change))
    assert cause in cli.error("serving", "calibrate", path, "--gpu", "H100", "--out", tmp_path / "profile.json")


def test_the_page_opens_with_one_choice_and_its_targets_and_then_lists_the_options(plan, tmp_path):
    found = plan("Llama-3-8B", "--ttft-ms", 700, "--out", tmp_path / "plan.html")
    opening, rest = (tmp_path / "plan.html").read_text().split("<h2>The options that meet the target")
    assert re.findall(r"[Bb]uy \d+ \w+", opening + rest.split("<img")[0]) == [
        "Buy {gpus} {gpu}".format(**found["best"])
    ]
    assert "99% of requests get a first token within 700 ms" in opening
    assert len(found["confirmed"]) > 1 and all(f"${own['dollars_per_hour']:.2f}" in rest for own in found["confirmed"])
