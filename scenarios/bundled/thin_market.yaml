version: 1
description: A few large tenants with simple scripts, a forward book, blocks of one node, a cloud and demand shocks
tick_s: 900
ticks: 96
spaces: open
nodes:
  - {gpu: H100, count: 2}
  - {gpu: A100, count: 3, price_factor: 0.45}
  - {gpu: H100, count: 7, wholesale: true}
  - {gpu: A100, count: 2, wholesale: true}
facility:
  ambient_c: {mean: 28, swing: 0.3, spread: 0.15}
  electricity_per_kwh: {mean: 0.2, swing: 0.7, peak_s: 64800, spread: 0.2}
  failure_every_s: 1728000  # 20 days
  repair_s: 43200  # if nobody sees to it
  work_fee: 0.8
  undelivered_penalty: 0.3
market:
  reserve: 1
  term_reserve: 3  # near the mean spot price
  forwards: {window_ticks: 8, windows_ahead: 6, block_windows: 6, block_price: 2}
cloud:  # list prices of March 2026, from CCIR's reference rates (CC BY 4.0): AWS on demand, Azure spot
  prices:
    H100: {on_demand: 6.88, interruptible: 2.49}
    A100: {on_demand: 2.74}
job_rules: {span_speed: 0.75}
load: {mean: 1.35, swing: 0.45, peak_s: 39600, spread: 0.2}
shocks: {every_s: 57600, duration_s: [7200, 18000], load: [1.5, 3]}
seats:
  tenant_0:
    label: research
    budget: 1600
    strategy: hedger
    notice_s: 14400
    arrivals:
      - {gpus: 16, value_per_gpu_hour: 6, speedups: {A100: [0.35, 0.7]}, gangs: {1: 1, 2: 1, 4: 1.3, 8: 1}}
      - {gpus: 8, value_per_gpu_hour: 7, gangs: {8: 2, 16: 1}, duration_s: [14400, 28800], workflow_jobs: [1, 1],
         gpu_types: [H100], deadline_factor: [1.3, 2]}
  tenant_1:
    label: product
    budget: 1900
    strategy: hedger
    params: {start: 0.9, ceiling: 1.2, gain: 1}
    arrivals:
      - {gpus: 18, value_per_gpu_hour: 9, deadline_factor: [1.2, 1.6], speedups: {A100: [0.35, 0.5]},
         gangs: {1: 1, 2: 1, 4: 1.3, 8: 1}}
  tenant_2:
    label: batch
    budget: 1400
    strategy: hedger
    params: {start: 0.8, ceiling: 1, gain: 1}
    arrivals:
      - {gpus: 20, value_per_gpu_hour: 3.5, deadline_factor: [2.5, 4], speedups: {A100: [0.5, 0.9]},
         gangs: {1: 1, 2: 1, 4: 1.3, 8: 1}}
  tenant_3:
    label: inference
    budget: 1500
    strategy: hedger
    params: {start: 0.9, ceiling: 1.2, gain: 1}
    service:
      requests_per_s: {mean: 80, swing: 0.5, noise: 0.1}
      value_per_million_tokens: 0.15
      priority_share: 0.05
      max_replicas: 12
      deployed: false
  broker_0: {budget: 600, strategy: wholesaler}
  broker_1: {budget: 600, strategy: wholesaler}
  finops_0:
    budget: 3900
    strategy: portfolio_manager
    notice_s: 7200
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
  operator_0: {budget: 900, strategy: site_manager}
jobs:
  - {name: fine_tune, seat: tenant_3, gpus: 4, duration_s: 5400, deadline_s: 43200, value: 20, gpu_types: [H100]}
  - {name: evaluate, seat: tenant_3, gpus: 1, deadline_s: 43200, value: 10, depends_on: [fine_tune],
     batch: {requests: 80000}}
  - {name: deploy, seat: tenant_3, gpus: 1, duration_s: 600, deadline_s: 43200, value: 90, depends_on: [evaluate],
     deploy: {quality: 1.2}}
