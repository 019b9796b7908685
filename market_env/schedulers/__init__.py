"""Queueing schedulers, as Slurm has them: FIFO, backfill, multifactor priority, limits and preemption."""
