"""Scoring bagged models, by what their out-of-bag predictions explain (Data-OOB)."""
