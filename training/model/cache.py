"""The keys and values of the tokens that a model has already read."""

from torch import Tensor


class KVCache:
    """Pass the same one to each call of the model. Room is taken at the first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.length = 0
        self._layers: dict[int, tuple[Tensor, Tensor]] = {}

    def advance(self, tokens: int) -> None:
        if self.length + tokens > self.capacity:
            raise ValueError(f"the cache holds {self.capacity} tokens, not {self.length + tokens}")
        self.length += tokens

    def select(self, rows: Tensor) -> None:
        """Go on with these rows alone. One that is named twice is copied."""
        for layer, held in self._layers.items():
            keys, values = (stored.new_empty(len(rows), *stored.shape[1:]) for stored in held)
            keys[:, : self.length], values[:, : self.length] = (part[rows, : self.length] for part in held)
            self._layers[layer] = keys, values

    def extend(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Store the newest tokens' (rows, time, heads, size), and return those of all so far."""
        if layer not in self._layers:
            room = (key.shape[0], self.capacity, *key.shape[2:])
            self._layers[layer] = key.new_empty(room), value.new_empty(room)
        keys, values = (stored[:, : self.length] for stored in self._layers[layer])
        keys[:, -key.shape[1] :] = key
        values[:, -value.shape[1] :] = value
        return keys, values
