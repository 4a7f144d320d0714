"""Scoring summaries of gradient features, by their marginal contribution to the DRGE."""
