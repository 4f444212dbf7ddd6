"""The parts of the recheck in training: take a step again in other ways, and compare the gradients."""
