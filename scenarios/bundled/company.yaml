version: 2
extends: one_lab
description: A budget owner and its two teams, which share one reward and have more work than money
learners: [finops, product, batch]
reward: team
reward_scale: 0.01
seats:
  # The flagship's owner ends the day with half of its budget, so its teams have nothing to agree on. These have
  # twice the work, and what one of them spends, the other and the bills cannot.
  tenant_1:
    budget: 680
    arrivals:
      - gpus: 12
        value_per_gpu_hour: 9
        deadline_factor: [1.2, 1.6]
        speedups: {A100: [0.35, 0.5]}
        gangs: {1: 3, 2: 2, 4: 1}
        duration_s: [1800, 5400]
        graphs: &shapes
          - [{name: experiment}]
          - [{name: train}, {name: evaluate, depends_on: [train]}]
          - - {name: trial_a}
            - {name: trial_b}
            - {name: select, depends_on: [trial_a, trial_b], gpus: 1, duration_s: 900}
  tenant_2:
    budget: 320
    arrivals:
      - {gpus: 12, value_per_gpu_hour: 3.5, deadline_factor: [2.5, 4], speedups: {A100: [0.5, 0.9]},
         gangs: {1: 3, 2: 2, 4: 1}, duration_s: [1800, 5400], graphs: *shapes}
  tenant_11: null  # one lab fewer, so that the market is as busy as the flagship's
  finops_0:
    budget: 2200  # its teams' $1,000, and enough for its bills and one block of H100s
    params:  # `treasurer`, tuned for this game
      {threshold: 3.78, headroom: 1.06, margin: 1.07, slow_margin: 1.62, patience: 0.0331, restraint: 0.646,
       release: 0.659, floor: 0.2, favour: -0.297, focus: 0.0717, keep: 0.0204}
