"""Learning from the model's own answers: sample them, reward them, and hand them to the trainer."""
