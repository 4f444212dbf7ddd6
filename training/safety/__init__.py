"""Judge a model's answers: violations, false refusals, toxicity and wins over another model."""
