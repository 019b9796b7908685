version: 1
description: A year of choosing between API tiers and self-hosting while the GPU price moves
tick_s: 604800
ticks: 52
reward_scale: 0.001
nodes: [{gpu: H100, count: 8}]
market:
  reserve: {mean: 2.5, swing: 0.6, period_s: 15724800, peak_s: 7862400, noise: 0.1}  # a 26-week cycle
  term_reserve: 3
  term_max_ticks: 8
job_rules: {checkpoint_s: 86400, restart_s: 3600}
seats:
  tenant_0:
    strategy: truthful
    arrivals:
      - {gpus: 60, value_per_gpu_hour: 4, gangs: {1: 1, 2: 1, 4: 1}, duration_s: [1209600, 3024000],
         workflow_jobs: [1, 1]}
  finops_0:
    budget: 1500000
    strategy: commitment_planner
    organisation:
      request_value: 0.001
      tiers:  # self-hosting breaks even near the mean GPU price
        premium: {weekly_requests: 2000000, weekly_cost: 1900, p95_ms: 420, quality: 1.3}
        standard: {weekly_requests: 16000000, weekly_cost: 5600, p95_ms: 210, quality: 1}
        open_source: {weekly_requests: 2000000, weekly_cost: 400, p95_ms: 680, quality: 0.6}
      self_hosted: {model: Llama-3-70B, tp: 4, slo_ttft_ms: 800, slo_tpot_ms: 60, quality: 1}
