extends: finops_easy
description: A year, $1.2M, five tools, three tiers and weekly surprises
seats:
  finops_0:
    budget: 1200000
    organisation:
      tools:
        analytics: {seats: 300, active: 100, price_per_month: 75}
        crm: {seats: 1000, active: 500, price_per_month: 30}
        chat: {seats: 1000, active: 420, price_per_month: 12.5}
        video: {seats: 400, active: 190, price_per_month: 20}
        code_hosting: {seats: 250, active: 148, price_per_month: 21}
      tiers:
        premium: {weekly_requests: 80000, weekly_cost: 8320, p95_ms: 430, sla_ms: 1000, quality: 1}
        standard: {weekly_requests: 60000, weekly_cost: 1200, p95_ms: 215, sla_ms: 1000, quality: 0.6}
        open_source: {weekly_requests: 20000, weekly_cost: 160, p95_ms: 690, sla_ms: 800, quality: 0.45}
      events:
        - {kind: idle_seats_on_one_tool, weekly_chance: 0.3, size: [5, 25]}
        - {kind: more_requests, tier: premium, weekly_chance: 0.2, size: [10000, 10000]}
        - {kind: idle_seats_across_tools, weekly_chance: 0.1, size: [25, 25]}
