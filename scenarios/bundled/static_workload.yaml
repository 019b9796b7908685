version: 1
description: A service with a steady 5 requests a second
tick_s: 5
ticks: 200
reward_scale: 100
nodes: [{gpu: H100, count: 1}]
market: {reserve: 2}
seats:
  tenant_0:
    budget: 100
    strategy: autoscaler
    service:
      requests_per_s: 5
      lengths: [{prompt_tokens: [512, 512], output_tokens: [64, 192]}]
      slo_ttft_ms: 500
      startup_s: 10
      reload_s: 10
