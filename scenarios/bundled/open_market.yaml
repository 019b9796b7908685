version: 2
description: The flagship, where nine labs that are alike meet teams, a service, brokers, an owner and an operator
tick_s: 900
ticks: 96
spaces: full
learners: [tenant_0, broker_0, finops_0, operator_0]
nodes:
  # The cluster's own GPUs meet about a third of the demand, so whoever brings in more of them matters.
  - {gpu: H100, count: 5}
  # An A100 does about 55% of an H100's work, so at this price its blocks pay only when H100s are short.
  - {gpu: A100, count: 4, price_factor: 0.65}
  # A block of four nodes for half a day costs $768, more than a lab's whole budget, so it takes a broker's capital.
  # There are more pods than the market can use, so that nobody can buy them all and corner it.
  - {gpu: H100, count: 20, wholesale: true, pod: 4}
  # A lab can afford one of these, at $250. So if the brokers hold back to raise the price, others step in.
  - {gpu: A100, count: 24, wholesale: true, pod: 2}
facility:
  # Hot afternoons and expensive evenings make the operator's best settings change through the day.
  ambient_c: {mean: 28, swing: 0.3, spread: 0.15}
  electricity_per_kwh: {mean: 0.2, swing: 0.7, peak_s: 64800, spread: 0.2}
  failure_every_s: 1728000  # 20 days, so about one node fails in a day
  repair_s: 43200  # if nobody sees to it
  work_fee: 0.8  # several times the electricity, so that speed is worth paying for
  undelivered_penalty: 0.3
market:
  reserve: 1  # half the block price: a broker that buys too much loses money
  term_reserve: 3  # near the daytime spot price, so that a lease pays only in a peak
  # Windows of two hours, half a day ahead. The block price is near H100 contract prices of March 2026.
  forwards: {window_ticks: 8, windows_ahead: 6, block_windows: 6, block_price: 2}
cloud:  # list prices of March 2026, from CCIR's reference rates (CC BY 4.0): AWS on demand, Azure spot
  prices:
    H100: {on_demand: 6.88, interruptible: 2.49}
    A100: {on_demand: 2.74}
job_rules:
  span_speed: 0.75
  # Cheap preemption lets running jobs give way, which keeps the price from jumping.
  checkpoint_s: 900
  restart_s: 180
  due_by_end: true  # no dollar is paid for unfinished work, so there is no clock to play
load: {mean: 1.35, swing: 0.45, peak_s: 39600, spread: 0.2}  # arrivals peak at 11:00, and prices a few hours later
shocks: {every_s: 57600, duration_s: [7200, 18000], load: [1.5, 3]}  # about one a day
seats:
  tenant_0: &lab  # nine seats are alike, so that strategies can meet on equal terms
    label: lab
    budget: 750  # too little for all its work, so it has to choose
    strategy: planner
    notice_s: 7200
    arrivals:
      - gpus: 10  # a lab is under a tenth of the demand, so it cannot move the price far
        value_per_gpu_hour: 6
        speedups: {A100: [0.35, 0.7]}
        gangs: {1: 3, 2: 2, 4: 1}  # small beside the pool, so that one job does not set the price
        duration_s: [1800, 5400]
        graphs: &shapes
          # Single jobs and short chains are the commonest work, and a name that is listed twice is drawn twice as often.
          - [{name: experiment}]
          - [{name: experiment}]
          - [{name: experiment}]
          - [{name: experiment}]
          - [{name: prepare}, {name: train, depends_on: [prepare]}]
          - [{name: train}, {name: evaluate, depends_on: [train]}]
          - [{name: train}, {name: evaluate, depends_on: [train]}]
          - &release
            - {name: train}
            - {name: evaluate, depends_on: [train]}
            - {name: deploy, depends_on: [evaluate], gpus: 1, duration_s: 600}
          - *release
          - # a sweep that joins
            - {name: trial_a}
            - {name: trial_b}
            - {name: select, depends_on: [trial_a, trial_b], gpus: 1, duration_s: 900}
          - - {name: trial_a}
            - {name: trial_b}
            - {name: trial_c}
            - {name: select, depends_on: [trial_a, trial_b, trial_c], gpus: 1, duration_s: 900}
          - - {name: prepare}
            - {name: trial_a, depends_on: [prepare]}
            - {name: trial_b, depends_on: [prepare]}
            - {name: select, depends_on: [trial_a, trial_b], gpus: 1, duration_s: 900}
          - - {name: prepare, gpus: 1}
            - {name: trial_a, depends_on: [prepare]}
            - {name: trial_b, depends_on: [prepare]}
            - {name: trial_c, depends_on: [prepare]}
            - {name: select, depends_on: [trial_a, trial_b, trial_c], gpus: 1, duration_s: 900}
          - # a data pipeline
            - {name: crawl, gpus: 1}
            - {name: filter, depends_on: [crawl]}
            - {name: embed, depends_on: [filter]}
            - {name: index, depends_on: [embed], gpus: 1, duration_s: 900}
          - - {name: transcribe}
            - {name: caption}
            - {name: merge, depends_on: [transcribe, caption], gpus: 1, duration_s: 900}
            - {name: train, depends_on: [merge]}
          - - {name: label}
            - {name: pretrain}
            - {name: fine_tune, depends_on: [pretrain]}
            - {name: evaluate, depends_on: [label, fine_tune], gpus: 1}
          - # train, evaluate in two ways, and deploy
            - {name: train}
            - {name: quality, depends_on: [train], gpus: 1}
            - {name: safety, depends_on: [train], gpus: 1}
            - {name: review, depends_on: [quality, safety], gpus: 1, duration_s: 600}
            - {name: deploy, depends_on: [review], gpus: 1, duration_s: 600}
          - # distillation, in which the last job needs both the teacher and the student
            - {name: teacher}
            - {name: student, depends_on: [teacher]}
            - {name: compare, depends_on: [teacher, student], gpus: 1, duration_s: 900}
  tenant_1:  # the owner's team with expensive work and tight deadlines
    label: product
    budget: 630
    strategy: planner
    arrivals:
      - {gpus: 6, value_per_gpu_hour: 9, deadline_factor: [1.2, 1.6], speedups: {A100: [0.35, 0.5]},
         gangs: {1: 3, 2: 2, 4: 1}, duration_s: [2700, 9000], graphs: *shapes}
  tenant_2:  # and its team with cheap work that can wait, so that moving allowance between them pays
    label: batch
    budget: 420
    strategy: planner
    arrivals:
      - {gpus: 6, value_per_gpu_hour: 3.5, deadline_factor: [2.5, 4], speedups: {A100: [0.5, 0.9]},
         gangs: {1: 3, 2: 2, 4: 1}, duration_s: [2700, 9000], graphs: *shapes}
  tenant_3:  # it earns nothing until the three jobs below have deployed its model
    label: inference
    budget: 500
    strategy: planner
    service:
      requests_per_s: {mean: 80, swing: 0.5, noise: 0.1}
      value_per_million_tokens: 0.15
      priority_share: 0.05
      max_replicas: 12
      deployed: false
  tenant_4: *lab
  tenant_5: *lab
  tenant_6: *lab
  tenant_7: *lab
  tenant_8: *lab
  tenant_9: *lab
  tenant_10: *lab
  tenant_11: *lab
  # Two, so that neither sets the price alone. Each can carry about four blocks at once.
  broker_0: {budget: 3000, strategy: merchant}
  broker_1: {budget: 3000, strategy: merchant}
  finops_0:
    budget: 2400  # its teams' $1,050, its bills at the paid tiers, and a little to trade with
    strategy: treasurer
    notice_s: 7200
    organisation:
      teams: [tenant_1, tenant_2]
      request_value: 0.0002
      traffic: {mean: 1, swing: 0.4}
      tools:
        tracking: {seats: 60, active: 40, price_per_month: 50}
      # The traffic costs $950 a day at these tiers, near what the teams spend, so both halves of the job matter.
      tiers:  # priced so that self-hosting wins at a usual GPU price, and loses in a peak
        premium: {weekly_requests: 8000000, weekly_cost: 1440, p95_ms: 420, quality: 1.2}
        standard: {weekly_requests: 48000000, weekly_cost: 4800, p95_ms: 210, quality: 1}
        open_source: {weekly_requests: 8000000, weekly_cost: 400, p95_ms: 680, quality: 0.7}
      self_hosted: {model: Qwen3-14B, slo_ttft_ms: 800, startup_s: 10, quality: 1}
      bankruptcy_penalty: 500
  operator_0: {budget: 1800, strategy: site_manager}  # enough for every node at full power all day
jobs:
  - {name: fine_tune, seat: tenant_3, gpus: 4, duration_s: 5400, deadline_s: 43200, value: 20, gpu_types: [H100]}
  - {name: evaluate, seat: tenant_3, gpus: 1, deadline_s: 43200, value: 10, depends_on: [fine_tune],
     batch: {requests: 80000}}
  - {name: deploy, seat: tenant_3, gpus: 1, duration_s: 600, deadline_s: 43200, value: 90, depends_on: [evaluate],
     deploy: {quality: 1.2}}
