"""The web pages and JSON routes, read from run folders."""
