"""Run a model's program against tests, in a sandbox."""
