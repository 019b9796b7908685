"""Ledger, mechanisms, leases, resale and the clearing of a tick."""
