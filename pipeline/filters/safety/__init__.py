"""What the url, sites, dirty_words and pii stages are built from."""
