"""Heuristic rules from Gopher, C4 and FineWeb, which spare code and math and fit other languages."""
