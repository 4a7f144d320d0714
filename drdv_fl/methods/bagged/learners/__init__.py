"""Bagged models as plain arrays, so that they travel without pickle."""
