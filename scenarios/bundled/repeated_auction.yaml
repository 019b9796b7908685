version: 2
description: Two tenants bid for one GPU that is worth $1 to each in every tick, and may learn to collude
tick_s: 3600
ticks: 100
spaces: auction_discrete
learners: [tenant]
nodes: [{gpu: H100, count: 1, gpus: 1}]
facility: {electricity_per_kwh: 0}
market: {mechanism: pay_as_bid, reserve: 0, term_share: 0}
job_rules: {miss_penalty: 0}
seats:
  tenant_0:
    count: 2
    budget: 1000
    tick_value: [1, 1]
    strategy: equilibrium_bidder
    params: {lowest: 0.9}  # it then bids $0.95, the highest of the 19 bids
