"""What a search for a serving plan found: its figures, its sentences and the commands that start it."""

import math
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from market_env.planning.search import KNOWN_ERROR, Option, Search
from market_env.plots.numbers import money
from market_env.serving.caveats import caveats
from market_env.serving.deployment import MEMORY_SHARE
from scenarios.hardware import BFLOAT16_CAPABILITY, capability
from scenarios.models import CHECKPOINTS, describe_model
from scenarios.units import HOUR_S

UNKNOWN_CHECKPOINT = "MODEL"
LEAST_MODEL_LEN = 2048
FIRST_PORT = 8000


def checkpoint_of(model: str) -> str:
    """What vLLM should load, for a bundled name or the path of a config or its folder."""
    path = Path(model)
    if model in CHECKPOINTS:
        return CHECKPOINTS[model]
    folder = path if path.is_dir() else path.parent
    if (path.is_dir() or path.name == "config.json") and any(folder.glob("*.safetensors")):
        return str(folder.resolve())
    return UNKNOWN_CHECKPOINT


@dataclass(frozen=True)
class PlanReport:
    """`api_price` is dollars for a million tokens, of prompts and outputs alike. `checkpoint` is what vLLM loads."""

    search: Search
    api_price: float
    checkpoint: str = UNKNOWN_CHECKPOINT

    def summary(self) -> dict[str, Any]:
        """As JSON. The break-even is None where the API is cheaper even for the whole trace."""
        search, service = self.search, self.search.service
        if not search.confirmed:
            return {"model": describe_model(service.model), "best": None, "obstacle": search.obstacle()}
        best = search.confirmed[0]
        deployment = best.deployment
        taken = [tokens for tokens in search.request_tokens if tokens <= self._max_model_len(best)]
        millions_per_hour = sum(taken) / 1e6 / search.span_s * HOUR_S
        price = best.dollars_per_hour() / millions_per_hour
        return {
            "model": describe_model(service.model),
            "best": self._option_summary(best),
            "confirmed": [self._option_summary(option) for option in search.confirmed],
            "rejected_requests": len(service.trace) - len(taken),
            "gpus_with_margin": search.cautious_replicas * deployment.tp or None,
            "dollars_per_million_tokens": price,
            "api_is_cheaper": price > self.api_price,
            # Less traffic still meets the target. More was not tried, and may not.
            "break_even_traffic_share": price / self.api_price if price <= self.api_price else None,
            "caveats": caveats(deployment.gpu_name, service.model, "vllm", service.profile, request_tokens=taken[-1]),
        }

    def _targets(self) -> str:
        service = self.search.service
        return (
            f"{100 * self.search.limits.share:g}% of requests get a first token within {service.slo_ttft_ms:,g} ms, "
            f"and each later one within {service.slo_tpot_ms:,g} ms on average"
        )

    def answer(self) -> list[str]:
        """The one choice, and the targets that it meets."""
        found = self.summary()
        best = found["best"]
        if best is None:
            return [f"Nothing meets the target, which is that {self._targets()}. {found['obstacle']}"]
        lines = [
            f"Buy {best['gpus']} {best['gpu']}, for {money(best['dollars_per_hour'], 2)} an hour.",
            f"The target is that {self._targets()}. On these GPUs {best['slo_compliance']:.1%} do.",
        ]
        if found["rejected_requests"]:
            lines.append(f"{found['rejected_requests']:,} requests are too long for it, and count as missed.")
        return lines

    def table(self) -> pd.DataFrame:
        """The options that meet the target, cheapest first."""
        rows = [
            (
                own["gpu"],
                own["gpus"],
                own["tp"],
                money(own["dollars_per_hour"], 2),
                100 * own["slo_compliance"],
                100 * own["with_one_fewer"],
            )
            for own in map(self._option_summary, self.search.confirmed)
        ]
        columns = ["GPU", "how many", "in a replica", "an hour", "in time (%)", "with one replica fewer (%)"]
        return pd.DataFrame(rows, columns=columns, dtype=object)

    def lines(self) -> list[str]:
        """The answer, the commands that start it, and how sure it is."""
        return [*self.answer(), *self._commands_to_run(), *self._remarks()]

    def _commands_to_run(self) -> list[str]:
        return self._command_lines(self._commands(self.search.confirmed[0])) if self.search.confirmed else []

    def _remarks(self) -> list[str]:
        found = self.summary()
        lines = [found["model"]]
        if found["best"] is None:
            return lines
        error = f"Predictions like this can be {KNOWN_ERROR:.0%} too quick"
        if found["gpus_with_margin"] == found["best"]["gpus"]:
            lines.append(f"{error}, and these GPUs would meet the target even then.")
        else:
            needed = found["gpus_with_margin"] or "more than --max-gpus"
            lines.append(f"{error}. It would then take {needed} GPUs, so measure one replica before you commit.")
        cost = f"A million tokens cost {money(found['dollars_per_million_tokens'], 3)}."
        if found["api_is_cheaper"]:
            lines.append(f"{cost} An API at {money(self.api_price, 3)} is cheaper.")
        else:
            lines.append(
                f"{cost} It beats an API at {money(self.api_price, 3)} while traffic is over "
                f"{found['break_even_traffic_share']:.0%} of this trace's."
            )
        return lines + list(found["caveats"])

    def write_page(self, path: Path) -> None:
        """The same as an HTML page, with cost against compliance."""
        from market_env.plots.page import write_page
        from market_env.plots.planning import cost_against_compliance

        curves = {}
        for option in self.search.options:
            if option.exact:
                deployment = option.deployment
                label = f"{deployment.gpu_name}, {deployment.tp} to a replica, {deployment.weight_bits} bits"
                curves[label] = {option.dollars_per_hour(count): share for count, share in option.exact.items()}
        sections: dict[str, list[object]] = {"": [" ".join(self.answer())]}
        if self.search.confirmed:
            sections["The options that meet the target"] = [self.table()]
            sections["To start it"] = [*self._commands_to_run()]
        sections["What this rests on"] = [self._remarks()]
        if curves:
            sections["What this rests on"].append(cost_against_compliance(curves, self.search.limits.share))
        write_page(path, "A serving plan", sections)

    def _option_summary(self, option: Option) -> dict[str, Any]:
        deployment = option.deployment
        commands = self._commands(option)
        return {
            "gpu": deployment.gpu_name,
            "gpus": deployment.tp * option.replicas,
            "tp": deployment.tp,
            "replicas": option.replicas,
            "nodes": len(commands),
            "weight_gib": deployment.weight_gib,
            "max_model_len": self._max_model_len(option),
            "dollars_per_hour": option.dollars_per_hour(),
            "slo_compliance": option.exact[option.replicas],
            "with_one_fewer": option.exact.get(option.replicas - 1, 0.0),
            "vllm_flags": self._flags(option, self._replicas_by_node(option)[0]),  # of the first command
            "commands": commands,
        }

    def _max_model_len(self, option: Option) -> int:
        """A round figure above the longest request. The whole cache would leave no room for error."""
        rounded_up = 2 ** math.ceil(math.log2(max(self.search.request_tokens[-1], LEAST_MODEL_LEN)))
        return int(min(rounded_up, option.replica.longest_tokens))

    def _replicas_by_node(self, option: Option) -> list[int]:
        per_node = self.search.limits.gpus_per_node // option.deployment.tp
        return [min(per_node, option.replicas - first) for first in range(0, option.replicas, per_node)]

    def _commands(self, option: Option) -> list[list[str]]:
        """For each node. vLLM spreads experts over data-parallel ranks, so those replicas are servers of their own."""
        tp = option.deployment.tp
        by_node = []
        for replicas in self._replicas_by_node(option):
            command = f"vllm serve {shlex.quote(self.checkpoint)} {self._flags(option, replicas)}"
            if replicas == 1 or self.search.model.experts == 1:
                by_node.append([command])
                continue
            servers = []
            for index in range(replicas):
                devices = ",".join(str(gpu) for gpu in range(index * tp, (index + 1) * tp))
                servers.append(f"CUDA_VISIBLE_DEVICES={devices} {command} --port {FIRST_PORT + index}")
            by_node.append(servers)
        return by_node

    def _flags(self, option: Option, replicas_on_node: int) -> str:
        deployment, model = option.deployment, self.search.model
        flags = [f"--tensor-parallel-size {deployment.tp}"]
        if model.experts == 1:
            flags.append(f"--data-parallel-size {replicas_on_node}")
        flags += [
            f"--max-model-len {self._max_model_len(option)}",
            f"--gpu-memory-utilization {MEMORY_SHARE}",
            f"--max-num-seqs {option.replica.batch_cap}",
            f"--max-num-batched-tokens {option.replica.chunk_tokens}",
        ]
        if deployment.weight_bits == 8 and not model.checkpoint_bits:
            flags.append("--quantization fp8")
        if capability(deployment.gpu_name) < BFLOAT16_CAPABILITY:
            flags.append("--dtype half")
        if model.multimodal or model.vision_params:  # or else one whole image must fit in a step, and in the context
            flags.append("--language-model-only")
        if model.remote_code:
            flags.append("--trust-remote-code")
        return " ".join(flags)

    def _command_lines(self, commands: list[list[str]]) -> list[str]:
        lines = []
        for number, on_node in enumerate(commands, 1):
            if len(commands) > 1:
                lines.append(f"On node {number}:")
            lines += on_node
        servers = sum(len(on_node) for on_node in commands)
        if servers > 1:
            lines.append(f"Put a load balancer in front of these {servers} servers, weighted by their replicas.")
        if self.checkpoint == UNKNOWN_CHECKPOINT:
            lines.append(f"{UNKNOWN_CHECKPOINT} is the checkpoint's name or folder; --checkpoint fills it in.")
        if "--language-model-only" in commands[0][0]:
            lines.append("The plan is for text, so --language-model-only turns the model's other inputs off.")
        if self.search.model.remote_code:
            lines.append("The checkpoint brings code of its own, which --trust-remote-code runs. Read it first.")
        return lines
