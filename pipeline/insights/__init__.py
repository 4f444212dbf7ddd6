"""What the dashboard and `why` read in place of the ledger: aggregates, samples and an index."""
