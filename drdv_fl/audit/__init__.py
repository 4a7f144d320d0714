"""Checking a ledger and its outputs, offline."""
