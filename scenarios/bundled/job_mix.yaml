extends: baseline
description: tenant_0 has short urgent jobs, long large ones and deep pipelines, and money to spare
seats:
  tenant_0:
    budget: 1600
    arrivals:
      - {gpus: 4, value_per_gpu_hour: 10, gangs: {0.5: 1, 1: 2, 2: 1}, duration_s: [600, 2700],
         workflow_jobs: [1, 1], deadline_factor: [1.3, 2], priority: 1}
      - {gpus: 10, value_per_gpu_hour: 4, gangs: {8: 2, 16: 1}, duration_s: [10800, 21600],
         workflow_jobs: [1, 1], deadline_factor: [2, 3]}
      - {gpus: 6, value_per_gpu_hour: 6, gangs: {1: 1, 2: 1, 4: 1}, duration_s: [1800, 5400],
         workflow_jobs: [4, 7], fork_share: 0.7}
