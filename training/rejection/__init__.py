"""Rejection sampling, and the rounds of Llama 3 that are built on it."""
