"""Train and evaluate a user's own classifiers, for `crawlmill classifier`."""
