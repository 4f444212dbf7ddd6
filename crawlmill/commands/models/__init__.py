"""The commands that train, run and judge language models."""
