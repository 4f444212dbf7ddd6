"""A block's computation when a team shares it.

The residual stream and the norms see a rank's own tokens (sequence parallelism, arXiv 2205.05198). The
matrices see those of all its tensor ranks. Attention sees whole rows, and fewer heads (arXiv 2309.14509).
"""

import math

from torch import Tensor
from torch.nn.functional import pad

from training.model.cache import KVCache
from training.model.feed_forward import Mixture
from training.model.llama import Block
from training.ops.attention import Mask
from training.parallel.group import Group
from training.parallel.team import Team


def shared_compute(
    block: Block, team: Team, x: Tensor, cos: Tensor, sin: Tensor, mask: Mask, cache: KVCache | None
) -> tuple[Tensor, Tensor | None]:
    """As `Block.compute`, of `x` (1, own tokens, width). `cos` and `sin` have every row of the batch."""
    attention, (rows, time) = block.self_attn, cos.shape[:2]
    projected = attention.project(team.tensor.gather(block.input_layernorm(x)[0]))
    query, key, value = (
        _by_heads(part, team.context)[: rows * time].unflatten(0, (rows, time)) for part in projected
    )
    mixed = attention.mix(query, key, value, cos, sin, mask, cache).flatten(0, 1)
    mixed = _by_tokens(_padded(mixed, x.shape[1] * team.members.size), team.context)
    x = x + team.tensor.scatter(attention.o_proj(mixed))

    normed = block.post_attention_layernorm(x)[0]
    if not isinstance(block.mlp, Mixture):
        return x + team.tensor.scatter(block.mlp(team.tensor.gather(normed))), None
    real = rows * time - team.members.rank * len(normed)  # padding must not count as an expert's load
    added, loads = block.mlp(normed[: max(1, real)])
    return x + _padded(added, len(normed)), loads if real > 0 else 0 * loads


def _by_heads(heads: Tensor, context: Group) -> Tensor:
    """From this rank's tokens (tokens, heads, size) to all tokens, with this rank's heads."""
    if (repeats := context.size // math.gcd(heads.shape[1], context.size)) > 1:  # too few keys to go round
        heads = heads.repeat_interleave(repeats, 1)
    return context.exchange(heads.unflatten(1, (context.size, -1)).transpose(0, 1)).flatten(0, 1)


def _by_tokens(mixed: Tensor, context: Group) -> Tensor:
    """The way back, for (all tokens, this rank's heads x size)."""
    return context.exchange(mixed.unflatten(0, (context.size, -1))).transpose(0, 1).flatten(1)


def _padded(tokens: Tensor, count: int) -> Tensor:
    return tokens if len(tokens) == count else pad(tokens, (0, 0, 0, count - len(tokens)))
