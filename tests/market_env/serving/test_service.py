import io

import pandas as pd
import pytest

from agents import Match, play
from market_env.orders import bid_for_capacity, configure_service
from market_env.serving.cost import tokens_per_step
from market_env.serving.per_tick import PerTick
from market_env.serving.request_level import RequestLevel
from scenarios import InputError, load
from scenarios.models import LLMS

SERVICE = "seats.tenant_0.service"
LONG = [{"prompt_tokens": [6000, 8000], "output_tokens": [200, 400]}]


class Hold:
    def __init__(self, gpus):
        self.gpus = gpus

    def act(self, view):
        return [bid_for_capacity(self.gpus, 3)]


def serve(gpus=1, ticks=16, **service):
    changes = {"ticks": ticks} | {f"{SERVICE}.{key}": value for key, value in service.items()}
    return play("static_workload", 0, {"tenant_0": Hold(gpus)}, overrides=changes)


def requests(result):
    return result.summary["seats"]["tenant_0"]["requests"]


def test_published_sizes_and_speculation_formula():
    model = LLMS["Llama-3-70B"]
    assert model.params == pytest.approx(70.6e9, rel=0.002)
    assert tokens_per_step(3, 0.5) == 1 + 0.5 + 0.25 + 0.125


@pytest.mark.parametrize("rate", [5, 31, 120, {"mean": 20, "steps": [[20, 90], [40, 20]]}])
def test_the_two_models_agree_and_lose_no_request(rate):
    """The replica can serve 35 a second. Right at that rate the models differ more: see docs/validation.md."""
    quick, exact = (requests(serve(ticks=30, requests_per_s=rate, backend=b)) for b in ("per_tick", "request_level"))
    assert quick["served"] == pytest.approx(exact["served"], rel=0.05)
    assert quick["slo_compliance"] == pytest.approx(exact["slo_compliance"], abs=0.05)
    assert exact["arrived"] == exact["served"] + exact["dropped"] + exact["waiting"]


def test_one_request_at_a_time_queues_as_pollaczek_khinchine_says():
    """With a batch of 1 and fixed lengths, a replica is an M/D/1 queue."""
    fixed = {
        "lengths": [{"output_tokens": [64, 64]}],
        "settings": {"batch_cap": 1},
        "backend": "request_level",
        "timeout_s": 999,
    }
    idle = serve(ticks=200, requests_per_s=0.05, **fixed).serving.query("served > 0")
    service_s = (
        1
        / Match(load("static_workload", {f"{SERVICE}.{k}": v for k, v in fixed.items()}))
        .view("tenant_0")
        .service.replica_requests_per_s
        * 0.97
    )
    busy = serve(ticks=2000, requests_per_s=0.6 / service_s, slo_ttft_ms=idle.ttft_p50_ms.median() + 0.01, **fixed)
    assert requests(busy)["slo_compliance"] == pytest.approx(1 - 0.6, abs=0.03)  # the share that does not wait


@pytest.mark.parametrize(
    ("setting", "low", "high", "helped", "hurt"),
    [
        (
            "batch_cap",
            32,
            512,
            {"requests_per_s": 40},
            {"requests_per_s": 45, "slo_tpot_ms": 14, "slo_ttft_ms": 20_000},
        ),
        (
            "kv_budget_fraction",
            0.1,
            1,
            {"requests_per_s": 3, "lengths": LONG, "slo_ttft_ms": 1000},
            {"requests_per_s": 6, "lengths": LONG, "slo_tpot_ms": 25, "slo_ttft_ms": 20_000},
        ),
        ("speculation_depth", 0, 8, {"slo_tpot_ms": 6}, {"requests_per_s": 42}),
        ("quantization_tier", "FP16", "INT8", {"requests_per_s": 60}, {}),
        (
            "prefill_decode_split",
            False,
            True,
            {"gpus": 4, "requests_per_s": 7, "lengths": LONG, "slo_ttft_ms": 3000, "slo_tpot_ms": 13},
            {},
        ),
        ("priority_routing", False, True, {"requests_per_s": 70, "priority_share": 0.2}, {"requests_per_s": 46}),
    ],
)
def test_raising_each_setting_helps_one_workload_and_hurts_another(setting, low, high, helped, hurt):
    def earned(workload, value):
        result = serve(**workload, backend="request_level", settings={setting: value})
        return result.seats.request_value[0]

    assert earned(helped, high) > 1.02 * earned(helped, low)
    assert earned(hurt, high) < 0.98 * earned(hurt, low)


def test_a_closed_loop_obeys_littles_law():
    fixed = {f"{SERVICE}.lengths": [{"output_tokens": [200, 200]}], f"{SERVICE}.requests_per_s": 100, "ticks": 12}
    seats = {"tenant_0": Hold(1)}
    result = play("static_workload", 0, seats, overrides=fixed, serving_backend=lambda: RequestLevel(clients=16))
    last = result.serving.iloc[4:]
    seconds_each = (last.ttft_p50_ms.mean() + 199 * last.itl_p50_ms.mean()) / 1000
    assert last.served.mean() / 5 * seconds_each == pytest.approx(16, rel=0.05)


def test_new_replicas_and_reloads_take_time():
    match = Match("static_workload", seats={"tenant_0": Hold(1)}).run(4)
    match.step({"tenant_0": [bid_for_capacity(1, 3), configure_service(quantization_tier="INT8")]})
    match.run(9).step({"tenant_0": []})
    assert [tick for tick, served in enumerate(match.run(14).result().serving.served) if not served] == [
        4,
        5,
        9,
        10,
        11,
    ]


def test_what_does_not_fit_is_refused_with_the_numbers():
    with pytest.raises(InputError, match=r"131\.4 GiB of weights .*\(92% of 80"):
        serve(model="Llama-3-70B")
    with pytest.raises(InputError, match="900,192 tokens is longer than Llama-3-8B's context"):
        serve(lengths=[{"prompt_tokens": [1, 900_000]}])
    result = serve(trace=[[0, 100, 10], [1, 900_000, 10]])
    assert [requests(result)[key] for key in ("arrived", "served", "dropped")] == [2, 1, 1]
    assert "900,010" in result.summary["warnings"][0]


def test_a_deploy_graph_changes_what_a_service_earns():
    def income(jobs):
        return (
            play("baseline", overrides={"jobs": jobs, "nodes.0.count": 20})
            .seats.set_index("seat")
            .request_value.tenant_3
        )

    listed = [job.model_dump(mode="json") for job in load("baseline").jobs]
    assert 1.1 < income(listed) / income([]) < 1.2


def test_a_users_backend_is_used():
    class Halved:
        def __init__(self):
            self.inner = PerTick()
            self.submit, self.report = self.inner.submit, self.inner.report

        def advance(self, replica, replicas, speed, seconds):
            self.inner.advance(replica, replicas, speed / 2, seconds)

    slow, usual = (play("static_workload", serving_backend=own).serving.itl_p50_ms.mean() for own in (Halved, None))
    assert slow > 1.9 * usual


def test_calibration_recovers_a_slower_machine_and_a_scenario_can_name_it(cli, write, tmp_path):
    runs = write(
        "runs.csv",
        "gpu,model,concurrency,input_tokens,output_tokens\n"
        + "".join(f"H100,Llama-3-8B,{n},{p},200\n" for n in (1, 4, 16, 64) for p in (200, 2000)),
    )
    table = pd.read_csv(io.StringIO(cli("serving", "predict", runs)))
    table.assign(tpot_ms=1.5 * table.pred_tpot_ms).to_csv(runs, index=False)
    cli("serving", "calibrate", runs, "--out", tmp_path / "slow.json")
    again = pd.read_csv(io.StringIO(cli("serving", "predict", runs, "--profile", tmp_path / "slow.json")))
    assert again.pred_tpot_ms.tolist() == pytest.approx(again.tpot_ms.tolist(), rel=0.1)
    assert (
        serve(profile=str(tmp_path / "slow.json")).serving.itl_p50_ms.mean() > 1.3 * serve().serving.itl_p50_ms.mean()
    )


def test_predictions_are_near_the_measurements(cli, data, tmp_path):
    table = pd.read_csv(io.StringIO(cli("serving", "predict", data / "serving/inferencemax.csv")))
    assert (table.pred_tpot_ms / table.tpot_ms - 1).abs().median() < 0.1
    sample = data / "serving/samples/vllm_benchmark_serving_detailed.json"
    assert "--gpu" in cli.error("serving", "calibrate", sample)
    assert "1 of 1" in cli("serving", "calibrate", sample, "--gpu", "H100", "--tp", 8, "--out", tmp_path / "p.json")


def test_a_request_trace_is_played_whole(cli, data):
    played = cli.json("run", "--requests", data / "requests/AzureLLMInferenceTrace_conv.csv")["seats"]["tenant_0"]
    assert played["requests"]["arrived"] == played["requests"]["served"] == 19_366
