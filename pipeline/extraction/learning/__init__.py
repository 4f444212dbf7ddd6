"""Fit the block scorer to labelled pages. Only training imports this."""
