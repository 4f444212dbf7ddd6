"""Prove kernels against their references, choose the fastest, and trace the wrong ones."""
