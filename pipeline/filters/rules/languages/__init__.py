"""Fit the rules for English prose to other languages and scripts."""
