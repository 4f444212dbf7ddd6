"""One module for each view: the figures that its page shows, as JSON values."""
