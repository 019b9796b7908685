"""The clock for job logs, which skips idle time. It shares mechanisms, the lottery, quotas and progress with `Game`."""
