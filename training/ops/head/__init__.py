"""The head's matrix product and the loss, run together."""
