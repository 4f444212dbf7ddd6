"""`crawlmill serve`: curate each new snapshot on a schedule."""
