extends: baseline
description: tenant_0's workflows have six to twelve small jobs, and most fork widely and join
seats:
  tenant_0:
    arrivals:
      - {gpus: 22, gangs: {1: 3, 2: 2, 4: 1}, duration_s: [1800, 5400], workflow_jobs: [6, 12], fork_share: 0.7,
         deadline_factor: [1.3, 2.2], final_value_share: 0.95, value_per_gpu_hour: 6}
