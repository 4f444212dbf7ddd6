"""Filters on what a text is made of: log-like lines, outlier tokens, URLs and page furniture."""
