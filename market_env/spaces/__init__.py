"""Views as flat observations, and discrete actions as orders, for learners."""
