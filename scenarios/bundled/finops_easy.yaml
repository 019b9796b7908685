version: 1
description: A year, $500k and three SaaS tools with idle seats
tick_s: 604800
ticks: 52
reward_scale: 0.001
facility: {electricity_per_kwh: 0}
seats:
  finops_0:
    budget: 500000
    strategy: budget_guard
    organisation:
      tools:
        crm: {seats: 150, active: 50, price_per_month: 30}
        chat: {seats: 200, active: 150, price_per_month: 12.5}
        analytics: {seats: 80, active: 80, price_per_month: 75}
