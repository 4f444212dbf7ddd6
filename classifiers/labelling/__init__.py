"""Have a language model label documents, to train a classifier on."""
