"""A twin of a real cluster: its waits reproduced from its log, and what other sizes would cost."""
