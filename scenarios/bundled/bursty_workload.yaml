extends: static_workload
description: 25 requests a second, and 80 in 3 of every 12 ticks
ticks: 120
seats:
  tenant_0:
    service:
      requests_per_s: {mean: 25, steps: [[45, 80]], repeat_s: 60}
      slo_ttft_ms: 300
      priority_share: 0.05
      value_per_million_tokens: 0.2
