"""Compare the models that several recipes' data give."""
