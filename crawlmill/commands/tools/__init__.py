"""The commands that make classifiers and tokenizers."""
