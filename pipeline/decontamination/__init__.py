"""Keep benchmarks' items out of a dataset, and check that they are."""
