"""Scaling laws: sweep, fit, plot and plan. Only the sweep needs torch."""
