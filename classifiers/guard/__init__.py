"""Classifiers that tell unsafe prompts and answers from safe ones: load, score, train."""
