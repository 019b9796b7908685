"""Readers for real files: job logs, workflows, request traces, prices and serving measurements."""
