"""Job state, readiness and scheduling."""
