version: 1
description: Eight seats share 64 H100 for a day
tick_s: 900
ticks: 96
nodes: [{gpu: H100, count: 8, gpus: 8}]
facility:
  ambient_c: {mean: 24, swing: 0.25, spread: 0.1}
  electricity_per_kwh: {mean: 0.12, swing: 0.4, peak_s: 64800}
  failure_every_s: 1728000  # 20 days
market:
  reserve: 1
  term_reserve: 3.8  # near the mean spot price
load: {mean: 1.3, swing: 0.45, peak_s: 39600, spread: 0.15}
seats:
  tenant_0:
    label: research
    budget: 1350  # about 65% of what truthful bidding would spend
    strategy: pacing
    arrivals: [{gpus: 20, value_per_gpu_hour: 5}]
  tenant_1:
    label: product
    budget: 3000
    strategy: urgent
    params: {multiple: 1, urgency: 1.3, running: 1.2}
    arrivals: [{gpus: 16, value_per_gpu_hour: 8, deadline_factor: [1.2, 1.6]}]
  tenant_2:
    label: batch
    budget: 1500
    strategy: cost_sensitive
    params: {multiple: 1, patience: 1.1, running: 1.2}
    arrivals: [{gpus: 20, value_per_gpu_hour: 3, deadline_factor: [2.5, 4]}]
  tenant_3:
    label: inference
    budget: 2000
    strategy: autoscaler
    arrivals: [{gpus: 6, value_per_gpu_hour: 5}]
    service:
      requests_per_s: {mean: 80, swing: 0.5, noise: 0.1}
      value_per_million_tokens: 0.15
      priority_share: 0.05
      max_replicas: 12
  broker_0: {budget: 500, strategy: market_maker}
  broker_1: {budget: 500, strategy: momentum}
  finops_0:
    budget: 6000
    strategy: commitment_planner
    params: {threshold: 1.2, headroom: 1.1, margin: 1.97, cover: 0.86}
    organisation:
      teams: [tenant_1, tenant_2]
      request_value: 0.0002
      traffic: {mean: 1, swing: 0.4}
      tools:
        tracking: {seats: 60, active: 40, price_per_month: 50}
      tiers:
        premium: {weekly_requests: 2000000, weekly_cost: 360, p95_ms: 420, quality: 1.2}
        standard: {weekly_requests: 12000000, weekly_cost: 1200, p95_ms: 210, quality: 1}
        open_source: {weekly_requests: 2000000, weekly_cost: 100, p95_ms: 680, quality: 0.7}
      self_hosted: {model: Qwen3-14B, slo_ttft_ms: 800, startup_s: 10, quality: 1}
      bankruptcy_penalty: 500
      breach_per_week: 7500
  operator_0: {budget: 400, strategy: thermostat}
jobs:
  - {name: fine_tune, seat: tenant_3, gpus: 4, duration_s: 7200, arrival_s: 7200, deadline_s: 43200, value: 10}
  - {name: evaluate, seat: tenant_3, gpus: 1, arrival_s: 7200, deadline_s: 43200, value: 5, depends_on: [fine_tune],
     batch: {requests: 80000}}
  - {name: deploy, seat: tenant_3, gpus: 1, duration_s: 600, arrival_s: 7200, deadline_s: 43200, value: 45,
     depends_on: [evaluate], deploy: {quality: 1.2}}
