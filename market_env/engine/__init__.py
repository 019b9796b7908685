"""The tick, the views that it gives the seats, and the clock for job logs."""
