version: 1
description: H100 and cheaper A100, with jobs that gain more or less from the faster GPU
nodes:
  - {gpu: H100, count: 4}
  - {gpu: A100, count: 6, price_factor: 0.5}
load: {mean: 1.35, swing: 0.45, peak_s: 39600, spread: 0.15}
seats:
  tenant_0:
    budget: 750
    strategy: pacing
    arrivals: [{gpus: 20, deadline_factor: [2, 4], speedups: {A100: [0.3, 0.9]}}]
  tenant_1:
    budget: 2500
    strategy: urgent
    params: {multiple: 1, urgency: 1.3, running: 1.2}
    arrivals: [{gpus: 18, value_per_gpu_hour: 8, deadline_factor: [1.2, 1.6], speedups: {A100: [0.3, 0.45]}}]
  tenant_2:
    budget: 1500
    strategy: cost_sensitive
    params: {multiple: 1, patience: 1.1, running: 1.2}
    arrivals: [{gpus: 28, value_per_gpu_hour: 3, deadline_factor: [2.5, 4], speedups: {A100: [0.6, 0.9]}}]
  broker_0: {budget: 500, strategy: market_maker}
