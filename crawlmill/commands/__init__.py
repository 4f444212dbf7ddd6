"""Each command's flags, and what it does and prints."""
