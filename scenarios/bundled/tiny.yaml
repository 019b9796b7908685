version: 1
description: One tenant, three jobs and 8 GPUs, small enough to check by hand
tick_s: 3600
ticks: 12
nodes: [{gpu: H100, count: 1, gpus: 8}]
facility: {electricity_per_kwh: 0}
seats:
  tenant_0: {budget: 150, strategy: truthful}
jobs:
  - {name: a, gpus: 4, duration_s: 7200, deadline_s: 14400, value: 100}
  - {name: b, gpus: 2, duration_s: 7200, deadline_s: 25200, value: 46}
  - {name: c, gpus: 1, duration_s: 3600, deadline_s: 28800, value: 24, depends_on: [a]}
