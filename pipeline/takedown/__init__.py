"""Remove listed sites and pages from a finished run."""
