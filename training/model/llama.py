"""The decoder. Its parameters have Hugging Face's names, less the prefix `model.`."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from training.model.cache import KVCache
from training.model.feed_forward import Mixture, SwiGLU
from training.model.rope import rotations
from training.model.shape import Shape
from training.ops.attention import Documents, Mask, attend, resolve_mask
from training.ops.linear import Linear
from training.ops.rms_norm import RMSNorm
from training.ops.rope import rope
from training.parallel.team import Team


class Attention(nn.Module):
    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        self.layer = layer
        self.head_width = shape.head_width
        self.q_proj = Linear(shape.width, shape.heads * shape.head_width)
        self.k_proj = Linear(shape.width, shape.kv_heads * shape.head_width)
        self.v_proj = Linear(shape.width, shape.kv_heads * shape.head_width)
        self.o_proj = Linear(shape.heads * shape.head_width, shape.width)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Mask, cache: KVCache | None) -> Tensor:
        query, key, value = self.project(x)
        return self.o_proj(self.mix(query, key, value, cos, sin, mask, cache))

    def project(self, x: Tensor) -> list[Tensor]:
        """Queries, keys and values, each (..., heads, size)."""
        matrices = (self.q_proj, self.k_proj, self.v_proj)
        return [matrix(x).unflatten(-1, (-1, self.head_width)) for matrix in matrices]

    def mix(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        cos: Tensor,
        sin: Tensor,
        mask: Mask,
        cache: KVCache | None,
    ) -> Tensor:
        query, key = rope(query, cos, sin), rope(key, cos, sin)
        if cache is not None:
            key, value = cache.extend(self.layer, key, value)
        return attend(query, key, value, mask).flatten(2)


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        self.input_layernorm = RMSNorm(shape.width, shape.norm_eps)
        self.self_attn = Attention(shape, layer)
        self.post_attention_layernorm = RMSNorm(shape.width, shape.norm_eps)
        experts = shape.experts_in(layer)
        self.mlp = Mixture(shape.width, experts) if experts else SwiGLU(shape.width, shape.ffn_width)
        self.loads: Tensor | None = None  # where to count each expert's tokens, if anyone asks

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Mask, cache: KVCache | None) -> Tensor:
        x, loads = self.compute(x, cos, sin, mask, cache)
        if self.loads is not None and loads is not None:
            self.loads += loads
        return x

    def compute(
        self, x: Tensor, cos: Tensor, sin: Tensor, mask: Mask, cache: KVCache | None
    ) -> tuple[Tensor, Tensor | None]:
        """The part that may be compiled or computed again, so it counts nothing."""
        x = x + self.self_attn(self.input_layernorm(x), cos, sin, mask, cache)
        fed = self.mlp(self.post_attention_layernorm(x))
        added, loads = fed if isinstance(self.mlp, Mixture) else (fed, None)
        return x + added, loads


class Llama(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.team = Team()
        self.embed_tokens = nn.Embedding(shape.vocab_size, shape.width)
        self.layers = nn.ModuleList(Block(shape, layer) for layer in range(shape.layers))
        self.norm = RMSNorm(shape.width, shape.norm_eps)
        # A tied model has no head of its own, so nothing can untie it.
        self.lm_head = Linear(shape.width, shape.vocab_size) if shape.has_own_head else None
        self.score = Linear(shape.width, 1) if shape.scores else None

    def forward(
        self,
        tokens: Tensor,
        *,
        documents: Documents | None = None,
        mask: Tensor | None = None,
        positions: Tensor | None = None,
        cache: KVCache | None = None,
        read: Callable[[Tensor, Tensor], Tensor] = linear,
    ) -> Tensor:
        """The logits of `tokens` (rows, time), or whatever `read` makes of the last states and the head.

        With `documents`, attention stays within each, and positions restart. A 2D `mask` (rows, keys) is
        zero at padding. A 4D one (rows or 1, heads or 1, queries, keys) replaces the causal mask: it is
        true where a query may look or, if it holds floats, added to the scores.

        In a team of several ranks, `read` gets the states of this rank's own tokens.
        """
        if documents and cache:
            raise ValueError("a cache would join the documents, as the next token sees all that it holds")
        cached = cache.length if cache else 0
        resolved = resolve_mask(tokens, cached, documents, mask)
        if cache:
            cache.advance(tokens.shape[1])
        if positions is None and documents:
            positions = documents.positions().view(tokens.shape)
        elif positions is None:
            positions = torch.arange(cached, cached + tokens.shape[1], device=tokens.device)[None]
        if self.team.members.size > 1:  # its blocks learn the batch's shape from the tables
            positions = positions.expand(tokens.shape)
        cos, sin = rotations(self.shape, positions)
        x = self.embed_tokens(self.team.own(tokens))
        for block in self.layers:
            x = block(x, cos, sin, resolved, cache)
        head = (self.lm_head or self.embed_tokens) if self.shape.predicts else self.score
        assert head
        return read(self.norm(x), head.weight)
