"""`crawlmill ablate`: a checked request, and its flow."""
