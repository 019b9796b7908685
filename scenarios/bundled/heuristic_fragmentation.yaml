version: 1
description: Five nodes of 8 GPUs, and gangs of 1, 2, 4 and 8 that run slowly when split
nodes: [{gpu: H100, count: 5}]
job_rules: {span_speed: 0.6}
load: {mean: 1, swing: 0.3, spread: 0.15}
seats:
  tenant_0: &tenant
    strategy: truthful
    arrivals: [{gpus: 18, gangs: {1: 3, 2: 3, 4: 2, 8: 1}, duration_s: [1800, 14400]}]
  tenant_1: *tenant
  operator_0: {strategy: defragmenter}
