"""The commands that make, read and change run folders."""
