buying_easy:
  about: Buy spot GPUs for your jobs while the price swings; some are not worth running
  base: tiny
  seat: tenant_0
  references: &bidders
    [truthful, pacing, forecaster, urgent, cost_sensitive, hedger, "adaptive:multiple=0.5,running=2",
     "adaptive:multiple=0.75,running=2", "adaptive:multiple=1,running=2", "adaptive:multiple=1.3,running=2"]
  changes:
    ticks: 8
    jobs: []
    nodes: [{gpu: H100, count: 4}]
    market.reserve: {mean: 6, swing: 0.6, period_s: 28800, noise: 0.1}
    seats.tenant_0:
      budget: 2000
      strategy: truthful
      arrivals: [{gpus: 14, value_per_gpu_hour: 5, duration_s: [3000, 10000], gangs: {1: 1, 2: 1, 4: 1}, workflow_jobs: [1, 1]}]
buying_medium:
  about: Win GPUs for job graphs from seven other seats, on a tight budget
  base: baseline
  seat: tenant_0
  references: *bidders
  changes: {ticks: 10, tick_s: 3600, market.term_max_ticks: 4, seats.tenant_0.budget: 600}
buying_hard:
  about: Choose among two GPU types, forwards and the cloud, and pay what you bid
  base: thin_market
  seat: tenant_0
  references: *bidders
  changes:
    ticks: 12
    tick_s: 3600
    market.mechanism: pay_as_bid
    market.term_max_ticks: 4
    market.forwards: {window_ticks: 2, windows_ahead: 3, block_windows: 3}
    seats.tenant_0.budget: 900
service_easy:
  about: Hold enough replicas, and no more, for steady traffic
  base: static_workload
  seat: tenant_0
  references: &scalers
    [autoscaler, "autoscaler:burst_headroom=1.1,hold_s=1", "autoscaler:burst_headroom=1.3,hold_s=1",
     "autoscaler:burst_headroom=1.6,hold_s=1", "autoscaler:burst_headroom=1.1", "autoscaler:burst_headroom=1.4"]
  changes:
    ticks: 8
    tick_s: 300
    nodes: [{gpu: H100, count: 2}]
    seats.tenant_0.service.requests_per_s: {mean: 150, spread: 0.3}
    seats.tenant_0.service.max_replicas: 16
    seats.tenant_0.service.value_per_million_tokens: 0.06
    seats.tenant_0.service.reload_s: 120
service_medium:
  about: Follow traffic that rises and falls, when a replica takes a minute to start
  base: static_workload
  seat: tenant_0
  references: *scalers
  changes:
    ticks: 10
    tick_s: 300
    nodes: [{gpu: H100, count: 2}]
    seats.tenant_0.service.requests_per_s: {mean: 200, swing: 0.5, period_s: 3600, spread: 0.2, noise: 0.05}
    seats.tenant_0.service.max_replicas: 16
    seats.tenant_0.service.value_per_million_tokens: 0.06
    seats.tenant_0.service.startup_s: 60
    seats.tenant_0.service.reload_s: 120
service_hard:
  about: Serve short and very long prompts, and win the GPUs from a rival
  base: adversarial_multitenant
  seat: tenant_0
  references: *scalers
  changes:
    ticks: 12
    tick_s: 300
    seats.tenant_0.budget: 200
    seats.tenant_0.service.requests_per_s: {mean: 80, swing: 0.5, period_s: 3600, spread: 0.2, noise: 0.05}
    seats.tenant_0.service.slo_ttft_ms: 800
    seats.tenant_0.service.value_per_million_tokens: 0.1
    seats.tenant_0.service.startup_s: 60
    seats.tenant_0.service.reload_s: 120
    seats.tenant_1: {strategy: truthful, arrivals: [{gpus: 20, value_per_gpu_hour: 3, duration_s: [600, 2400]}]}
cluster_easy:
  about: Keep four nodes cool through a heat wave, and no cooler than they need
  base: thermal_management
  seat: operator_0
  references: &operators [thermostat, energy_saver, defragmenter, site_manager, best_constant]
  changes:
    ticks: 8
    tick_s: 7200
    load: 1.6
    facility.electricity_per_kwh: 0.25
    facility.ambient_c: {mean: 12, steps: [[21600, 38], [43200, 12]], jitter_s: 7200, spread: 0.05}
cluster_medium:
  about: Trade power against speed on three unlike nodes while electricity's price moves
  base: gpu_cpu_allocation
  seat: operator_0
  references: *operators
  changes: {ticks: 10, tick_s: 7200, seats.operator_0.budget: 100}
cluster_hard:
  about: Run up to fourteen nodes through heat, failures and expensive evenings
  base: thin_market
  seat: operator_0
  references: *operators
  changes:
    ticks: 12
    tick_s: 3600
    facility.failure_every_s: 129600
    market.term_max_ticks: 4
    market.forwards: {window_ticks: 2, windows_ahead: 3, block_windows: 3}
budget_easy:
  about: Cut idle seats as they appear, and none that is in use
  base: finops_easy
  seat: finops_0
  references: &owners [budget_guard, cost_cutter, "budget_guard:cushion=0.005", "budget_guard:cushion=0.1"]
  changes:
    ticks: 8
    seats.finops_0.organisation.events: [{kind: idle_seats_on_one_tool, weekly_chance: 0.6, size: [10, 40]}]
budget_medium:
  about: Route LLM traffic so that the budget lasts, without a breach
  base: finops_medium
  seat: finops_0
  references: *owners
  changes:
    ticks: 10
    seats.finops_0.budget: 42000
    seats.finops_0.organisation.bankruptcy_penalty: 2000
    seats.finops_0.organisation.events: [{kind: more_requests, tier: premium, weekly_chance: 0.3, size: [2000, 8000]}]
budget_hard:
  about: Five tools, three tiers, weekly surprises and a tight budget
  base: finops_hard
  seat: finops_0
  references: *owners
  changes: {ticks: 12, seats.finops_0.budget: 450000, seats.finops_0.organisation.bankruptcy_penalty: 2000}
