"""Find nodes for a training run's ranks on Ray, and hold them."""
