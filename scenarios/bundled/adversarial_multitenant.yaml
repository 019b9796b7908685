extends: static_workload
description: From 5 to 200 requests a second, with very short and very long prompts mixed
nodes: [{gpu: H100, count: 4}]
seats:
  tenant_0:
    service:
      requests_per_s: {mean: 102.5, swing: 0.951, period_s: 500, peak_s: 250}
      lengths:
        - {weight: 0.7, prompt_tokens: [32, 128]}
        - {weight: 0.3, prompt_tokens: [4096, 8192]}
      long_prompt: {tokens: 16384, every_ticks: 100}
      slo_ttft_ms: 200
      priority_share: 0.2
      max_replicas: 32
      value_per_million_tokens: 0.2
