"""Find and mask each kind of personal data."""
