"""LLM serving: the cost of a step, two simulators on it, and the service that a seat runs."""
