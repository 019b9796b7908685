version: 1
description: Three unlike nodes, jobs that compete for CPUs and GPUs, and a cap on the operator's costs
nodes:
  - {gpu: H100, gpus: 8, cpus: 96, upkeep_per_hour: 0.1}
  - {gpu: A100, gpus: 8, cpus: 64, ram_gb: 1024, upkeep_per_hour: 0.05, price_factor: 0.5}
  - {gpu: L4, gpus: 4, cpus: 48, ram_gb: 256, upkeep_per_hour: 0.02, price_factor: 0.2}
facility:
  ambient_c: {mean: 24, swing: 0.25}
  electricity_per_kwh: {mean: 0.2, swing: 0.8, peak_s: 64800, spread: 0.2}
load: {mean: 1, swing: 0.45, spread: 0.15}
seats:
  tenant_0:
    strategy: truthful
    arrivals:
      - {gpus: 11, gangs: {1: 2, 2: 2, 4: 1}, cpus_per_gpu: 6, vram_gb: 40, speedups: {A100: [0.4, 0.7]}}
  tenant_1:
    strategy: truthful
    arrivals:
      - {gpus: 2, gangs: {1: 1}, cpus_per_gpu: 24, speedups: {A100: [0.8, 1], L4: [0.6, 0.9]}}
      - {gpus: 2, gangs: {0.25: 1, 0.5: 1}, gpu_types: [L4], ram_gb_per_gpu: 32}
  operator_0: {budget: 46, strategy: energy_saver}
