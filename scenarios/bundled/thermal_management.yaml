version: 1
description: Four nodes through a ten-hour heat wave
nodes: [{gpu: H100, count: 4}]
facility:
  placement: compact  # no gang is slowed by spanning nodes, so heat is what is left to manage
  ambient_c: {mean: 20, swing: 0.25, steps: [[21600, 34], [57600, 20]], jitter_s: 21600, spread: 0.1}
load: {mean: 1, swing: 0.3, spread: 0.15}
seats:
  tenant_0: &tenant
    strategy: truthful
    arrivals: [{gpus: 15, gangs: {1: 1, 2: 1, 4: 1, 8: 0.5}}]
  tenant_1: *tenant
  operator_0: {strategy: thermostat}
