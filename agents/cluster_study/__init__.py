"""Questions about a real cluster, answered from its job log: its digital twin, its size, and whether a market helps."""
