"""Prompts to learn from by trial, and the checks that score an answer to one. No torch here."""
