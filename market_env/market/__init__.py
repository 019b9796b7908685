"""Auctions, leases, resale and forwards. It knows nothing of jobs or queues."""
