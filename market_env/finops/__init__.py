"""The budget owner: SaaS seats, LLM routing and allowances."""
