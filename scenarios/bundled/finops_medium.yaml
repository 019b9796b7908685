extends: finops_easy
description: $20k for the last six weeks, and LLM traffic that burns $7k a week
ticks: 6
seats:
  finops_0:
    budget: 20000
    organisation:
      tools: null
      tiers:
        premium: {weekly_requests: 50000, weekly_cost: 5200, p95_ms: 420, quality: 1}
        standard: {weekly_requests: 30000, weekly_cost: 600, p95_ms: 210, quality: 0.6}
        open_source: {weekly_requests: 10000, weekly_cost: 80, p95_ms: 680, quality: 0.45}
