"""The stored formats that more than one folder reads."""
