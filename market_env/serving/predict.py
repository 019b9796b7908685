"""Mean latency and throughput of a benchmark run, in closed form on the step-cost model."""

import math
from typing import TYPE_CHECKING, Final

from market_env.serving.cost import StepCost, tokens_per_step
from market_env.serving.deployment import GIB, MEMORY_SHARE, WORKSPACE_GIB, Deployment
from scenarios.errors import InputError
from scenarios.hardware import GPUS

if TYPE_CHECKING:
    from scenarios.readers.measurements import Run

CHUNK_TOKENS: Final = 8192
MAX_SEQUENCES: Final = 1024
SMALL_GPU_GIB: Final = 70  # below this, and on any A100, vLLM's server has the next two as its defaults
SMALL_CHUNK_TOKENS: Final = 2048
SMALL_MAX_SEQUENCES: Final = 256
SGLANG_RESERVE_GIB: Final = 13.0  # what its defaults keep back on a large GPU, for activations and graphs
LEAST_CACHE_SHARE: Final = 0.1  # of what could be had: where the defaults leave no room, they were raised
DRAFT_ACCEPTANCE: Final = 0.7
OPEN_REQUESTS: Final = 1000.0  # in an open-loop run that does not say


def engine_of(run: "Run") -> str:
    """Batches run offline have no server around them, and constants of their own."""
    return f"{run.engine}-offline" if run.load == "static_batch" else run.engine


def deployment_of(run: "Run") -> Deployment:
    """One of a run's replicas. Raises if it would not start."""
    if run.gpu_count and run.gpu_count % run.tp:
        raise InputError(f"{run.gpu_count} GPUs do not divide into replicas of {run.tp}")
    kv_bits = run.kv_dtype or 16
    if not run.kv_dtype and run.engine == "trtllm" and run.weight_dtype < 16:
        kv_bits = 8  # TensorRT-LLM's quantized checkpoints come with an 8-bit cache
    memory_share = run.gpu_memory_utilization or MEMORY_SHARE
    if not run.gpu_memory_utilization and (run.engine != "vllm" or run.kv_capacity_tokens):
        memory_share = 1.0  # other engines have limits of their own, and a stated cache shows that it started
    return Deployment(run.gpu, run.model, run.tp, run.weight_dtype, kv_bits, 0, memory_share)


class Setup:
    """One replica of a run."""

    def __init__(self, run: "Run", constants: dict[str, float]) -> None:
        self.replicas = max((run.gpu_count or run.tp) // run.tp - int(run.prefill_workers), 1)
        self.shares_prefill = not run.prefill_workers
        self.prefill_workers = run.prefill_workers / self.replicas  # for each replica that decodes
        self.prompt = max(run.input_tokens * (1.0 - run.length_spread / 2.0), 1.0)
        self.output = max(run.output_tokens * (1.0 - run.length_spread / 2.0), 1.0)
        self.same_lengths = not run.length_spread and run.output_tokens == int(run.output_tokens)
        self.depth = min(int(run.spec_steps or run.spec_tokens), 8)
        self.steps = (self.output - 1.0) / (run.spec_length or tokens_per_step(self.depth, DRAFT_ACCEPTANCE))
        small = engine_of(run) == "vllm" and (run.gpu.startswith("A100") or GPUS[run.gpu].memory_gib < SMALL_GPU_GIB)
        self.chunk = float(run.max_batched_tokens or (SMALL_CHUNK_TOKENS if small else CHUNK_TOKENS))
        self.max_sequences = run.max_num_seqs or (SMALL_MAX_SEQUENCES if small else MAX_SEQUENCES)
        self.context = self.prompt + self.output / 2.0
        self.cost = StepCost(deployment_of(run), constants, self.context)
        self.kv_tokens = self._cache_tokens(run, constants["memory"])
        # TensorRT-LLM reserves room for the whole output; the others admit on what is there now.
        needs = self.prompt + self.output if run.engine == "trtllm" else self.context
        self.most = max(min(float(self.max_sequences), self.kv_tokens / needs), 1.0)

    def _cache_tokens(self, run: "Run", usual_share: float) -> float:
        """As the run states it, or else what its engine's defaults would leave. Raises if a request is too long."""
        deployment = self.cost.deployment
        most_bytes = deployment.cache_gib * GIB
        if run.kv_capacity_tokens:
            most_bytes = run.kv_capacity_tokens * self.cost.kv_token_bytes
        deployment.check_request(self.prompt + self.output, deployment.longest_request_tokens(most_bytes))
        if run.kv_capacity_tokens or run.gpu_memory_utilization:
            return most_bytes / self.cost.kv_token_bytes
        # Beside large weights, a few GiB of an engine's share are most of the cache.
        if run.engine == "sglang" and GPUS[run.gpu].memory_gib >= SMALL_GPU_GIB:
            usual_share = min(usual_share, 1.0 - SGLANG_RESERVE_GIB / GPUS[run.gpu].memory_gib)
        usual_gib = usual_share * deployment.memory_gib - WORKSPACE_GIB * run.tp - deployment.weight_gib
        least_gib = LEAST_CACHE_SHARE * (deployment.memory_gib - WORKSPACE_GIB * run.tp - deployment.weight_gib)
        return min(max(usual_gib, least_gib) * GIB, most_bytes) / self.cost.kv_token_bytes

    def decode_s(self, batch: float) -> float:
        """One step for a batch of this run's requests."""
        return self.cost.step_s(batch, batch * self.context, self.depth)

    def prefill_s(self, batch: float) -> float:
        """What one prompt adds, beside a batch that is decoding."""
        return self.cost.prefill_s(self.prompt, self.prompt * self.prompt, self.chunk, batch)

    def cycle_s(self, batch: float) -> float:
        """For every request of a steady batch to be replaced once."""
        return max(self.steps, 1.0) * self.decode_s(batch) + (
            batch * self.prefill_s(batch) if self.shares_prefill else 0.0
        )

    def tpot_s(self, running_s: float) -> float:
        """The time per token of a request that takes this long after its first."""
        return running_s / max(self.output - 1.0, 1.0)


def predict(run: "Run", constants: dict[str, float]) -> tuple[float, float, float]:
    """TTFT in ms, TPOT in ms, and generated tokens per second."""
    setup = Setup(run, constants)
    requests = (run.num_requests or run.concurrency or OPEN_REQUESTS) / setup.replicas
    if run.load == "static_batch":
        ttft_s, tpot_s, per_s = _static(setup, (run.concurrency or run.num_requests or 1.0) / setup.replicas)
    elif run.load == "poisson" or run.load == "burst":
        if run.load == "poisson" and run.request_rate_rps is None:
            raise InputError("a poisson run needs request_rate_rps")
        rate = (run.request_rate_rps or 1e9) if run.load == "poisson" else 1e9
        ttft_s, tpot_s, per_s = _open(setup, rate / setup.replicas, requests)
        if run.concurrency:  # the client holds requests back, and times each from when it is sent
            clients = max(run.concurrency / setup.replicas, 1.0)
            held = _closed(setup, clients, min(clients / requests, 1.0), constants)
            if held[2] < min(rate / setup.replicas, per_s):
                ttft_s, tpot_s, per_s = held
            else:
                ttft_s = min(ttft_s, max(held[0], _open(setup, 1e-9, requests)[0]))
    else:
        clients = max((run.concurrency or float(run.max_num_seqs or 1)) / setup.replicas, 1.0)
        wave = clients / requests if run.num_requests else constants["wave"]
        ttft_s, tpot_s, per_s = _closed(setup, clients, min(wave, 1.0), constants)
    return ttft_s * 1e3, tpot_s * 1e3, per_s * setup.output * setup.replicas


def _static(setup: Setup, requests: float) -> tuple[float, float, float]:
    """One batch, in waves if it overflows the cache."""
    waves = float(math.ceil(requests / setup.most))
    batch = requests / waves
    prefill_s = setup.cost.step_s(0.0, 0.0, 0, batch * setup.prompt, batch * setup.prompt * setup.prompt / 2.0)
    decode_s = setup.steps * setup.decode_s(batch)
    ttft_s = prefill_s + (waves - 1.0) / 2.0 * (prefill_s + decode_s)
    return (ttft_s, setup.tpot_s(max(decode_s, setup.decode_s(batch))), requests / (waves * (prefill_s + decode_s)))


def _closed(setup: Setup, clients: float, wave: float, constants: dict[str, float]) -> tuple[float, float, float]:
    if not setup.shares_prefill:
        return _closed_with_split(setup, clients, wave)
    batch = min(clients, setup.most)
    step_s = setup.decode_s(batch)
    prefill_s = setup.prefill_s(batch)
    cycle_s = setup.cycle_s(batch)
    # Prompts ahead of a client's: half the batch in a wave, and otherwise those that finished in the same step.
    # With equal lengths, those that start together end together, time after time. Others do so by chance.
    together = (constants["clump"] if setup.same_lengths else 1.0) * (batch - 1.0) / (batch + 1.0)
    together = min(together + constants["clump"] * (batch - 1.0) / max(setup.steps, 1.0), batch - 1.0)
    ahead = wave * (batch - 1.0) / 2.0 + (1.0 - wave) * together
    first_token_s = (1.0 + ahead) * prefill_s + step_s * (1.0 + min(batch - 1.0, 1.0))
    queued_s = (clients - batch) / batch * cycle_s * (1.0 - wave / 2.0)
    # When the server cannot send tokens as fast as the GPUs make them, a first token waits behind the others.
    stream_s = batch * setup.output * constants["stream_us"] * 1e-6
    behind_s = math.pow(math.pow(cycle_s, 4.0) + math.pow(stream_s, 4.0), 0.25) - cycle_s
    running_s = max(cycle_s - (1.0 + ahead) * prefill_s, step_s)
    return (
        setup.cost.request_s + first_token_s + queued_s + behind_s,
        setup.tpot_s(running_s),
        batch / (cycle_s + behind_s + setup.cost.request_s),
    )


def _closed_with_split(setup: Setup, clients: float, wave: float) -> tuple[float, float, float]:
    """Each client is either decoding, or waiting on the prefill replicas, which are an M/D/1 queue."""
    chunks = math.ceil(setup.prompt / setup.chunk)
    prefill_s = setup.prefill_s(0.0) + chunks * setup.decode_s(0.0)
    too_few = 0.0
    too_many = min(clients, setup.most)
    for _ in range(40):  # the batch at which the two add up to all the clients, by bisection
        batch = (too_few + too_many) / 2.0
        per_s = batch / setup.cycle_s(batch)
        busy = per_s * prefill_s / setup.prefill_workers
        if busy < 1.0 and batch + per_s * prefill_s * (1.0 + busy / (2.0 * (1.0 - busy))) < clients:
            too_few = batch
        else:
            too_many = batch
    per_s = too_many / setup.cycle_s(too_many)
    in_a_wave_s = prefill_s * (1.0 + (clients - 1.0) / 2.0 / setup.prefill_workers)
    first_token_s = wave * in_a_wave_s + (1.0 - wave) * (clients - too_many) / per_s
    first_token_s += setup.cost.request_s + setup.cost.transfer_s(setup.prompt) + 2.0 * setup.decode_s(too_many)
    return first_token_s, setup.tpot_s(setup.cycle_s(too_many)), per_s


def _open(setup: Setup, rate: float, requests: float) -> tuple[float, float, float]:
    full = max(min(setup.most, requests, setup.chunk * max(setup.steps, 1.0) / (setup.prompt + setup.steps)), 1.0)
    capacity = full / setup.cycle_s(full)
    low, high = 0.0, full
    for _ in range(40):  # Little's law, by bisection
        batch = (low + high) / 2.0
        if batch / setup.cycle_s(batch) < rate:
            low = batch
        else:
            high = batch
    batch = min(high + 1.0, full)
    prefill_s = setup.prefill_s(batch)
    step_s = setup.decode_s(batch)
    busy = min(min(rate, capacity) * prefill_s, 0.95)
    wait_s = prefill_s * busy / (2.0 * (1.0 - busy))  # M/D/1
    if rate > capacity:  # the first batch waits for prefill alone, and the rest for a place
        later = 1.0 - full / requests
        wait_s = (
            max(later * later * requests * (1.0 / capacity - 1.0 / rate), 0.0) / 2.0
            + full * max(prefill_s - 1.0 / rate, 0.0) / 2.0
        )
    per_s = requests / max(requests / capacity, requests / rate + setup.steps * step_s)
    return (
        setup.cost.request_s + 1.5 * step_s + prefill_s + wait_s,
        setup.tpot_s(setup.cycle_s(batch) - prefill_s),
        per_s,
    )
