"""How a seat's LLM service is doing."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.orders import (
    QUANTIZATION_TIERS,
)
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, flag, log_ratio, reference_price
from market_env.views.market import View
from scenarios.units import HOUR_S

SERVICE_FIELDS: Final = 21


@mypyc_attr(serializable=True)
class ServiceState(Part):
    """It has no heads."""

    def observe(self, features: Features, view: View) -> None:
        """Zeros for a seat without a service."""
        service = view.service
        if service is None:
            features.blank(SERVICE_FIELDS)
            return
        capacity, settings = service.replica_requests_per_s, service.settings
        most = capacity * service.max_replicas
        reference = reference_price(view)
        features.enter("service")
        features.put(
            "deployed", "1 if the seat has a running service; all of this part is 0 without one", flag(service.deployed)
        )
        features.put("replicas", "Replicas, over the most allowed", service.replicas / service.max_replicas)
        features.put("arrival_rate", "Over the capacity of the most replicas allowed", service.arrival_rate / most)
        features.put(
            "load",
            "Arrival rate over the capacity of the replicas running",
            service.arrival_rate / (capacity * max(service.replicas, 1)),
        )
        features.put(
            "worth",
            "Log of what a busy GPU earns, over the term reserve",
            log_ratio(capacity * HOUR_S * service.value_per_request / service.gpus_per_replica, reference),
        )
        features.put(
            "queue_depth",
            "Log(1 + seconds for one replica to clear it)",
            math.log(1.0 + service.queue_depth / capacity),
        )
        features.put(
            "active_requests",
            "Over the batch cap of the replicas running",
            service.active_requests / (settings.batch_cap * max(service.replicas, 1)),
        )
        features.put("kv_occupancy", "Share of the cache in use", service.kv_occupancy)
        features.put("mean_prompt", "Log of tokens over 1,024", log_ratio(service.mean_prompt_tokens, 1024.0))
        features.put("ttft_p50", "Log over the target", log_ratio(service.ttft_p50_ms, service.slo_ttft_ms))
        features.put("ttft_p99", "Log over the target", log_ratio(service.ttft_p99_ms, service.slo_ttft_ms))
        features.put("itl_p50", "Log over the target", log_ratio(service.itl_p50_ms, service.slo_tpot_ms))
        features.put("tokens_per_s", "Log(1 + thousands)", math.log(1.0 + service.tokens_per_s / 1000.0))
        features.put("slo_compliance", "Share of requests within the SLO", service.slo_compliance)
        features.put("gpu_memory", "Hundreds of GB on each GPU", service.gpu_memory_used_gb / 100.0)
        features.put("cost", "Log(1 + dollars per million tokens)", math.log(1.0 + 1000.0 * service.cost_per_1k_tokens))
        features.put("acceptance", "Share of draft tokens kept", service.speculation_acceptance)
        features.put(
            "evictions", "Log(1 + evictions per second)", math.log(1.0 + service.evictions / view.rules.tick_s)
        )
        features.put(
            "quantization",
            "0, 0.5 or 1 for FP16, INT8 or INT4",
            QUANTIZATION_TIERS.index(settings.quantization_tier) / 2.0,
        )
        features.put("split", "1 if prefill and decode are split", flag(settings.prefill_decode_split))
        features.put("priority", "1 under priority routing", flag(settings.priority_routing))
