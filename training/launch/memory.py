"""What a run will need of a device's memory, from its shape alone."""

import math
from dataclasses import dataclass

from core.errors import UsageError
from training.config.settings import PretrainSettings, TrainSettings
from training.launch.hardware import Hardware
from training.model.shape import Shape
from training.parallel.layout import Layout

LARGEST_MICRO_BATCH = {"cpu": 1 << 11, "cuda": 1 << 16}  # tokens; larger ones are no faster
LOGIT_BYTES = {"cpu": 1 << 27, "cuda": 6 << 30}  # a chunk of the cross-entropy, with its copies
RUNTIME_BYTES = 1 << 29  # torch itself, or CUDA's context
ROUTE_BYTES = 40  # the indices and weights of one token at one expert
SHARE_TO_FILL = 0.8  # when we choose the size, since allocators fragment


@dataclass(frozen=True)
class Memory:
    """Bytes on one GPU or, on a CPU, over all ranks of a machine."""

    fixed: int
    per_token: int

    @classmethod
    def of(cls, shape: Shape, settings: TrainSettings, hardware: Hardware, ranks: int) -> "Memory":
        narrow, layout = 4 if settings.precision == "fp32" else 2, Layout.of(settings, ranks)
        copies = 4  # weights, gradients and two moments
        copies += isinstance(settings, PretrainSettings) and settings.anneal is not None  # their average
        copies += 3 * (hardware.kind == "cpu")  # a checkpoint on its way to disk
        outer = shape.outer_parameters // layout.tensor
        blocks = sorted(_tensor_ranks_part(shape, layer, layout.tensor) for layer in range(shape.layers))
        at_once = min(2, shape.layers) if layout.shards > 1 or hardware.kind == "cpu" else shape.layers
        gathered = outer + sum(blocks[-at_once:])
        being_reduced = (4 + narrow) * (outer + blocks[-1])
        fixed = 4 * copies * (outer + sum(blocks)) // layout.shards + narrow * gathered + being_reduced
        if layout.tensor > 1:  # the embedding and the head made whole, and the head's gradient twice over
            fixed += narrow * shape.outer_parameters + 8 * shape.vocab_size * shape.width

        saved = [_saved_by_block(shape, layer, settings, narrow, layout) for layer in range(shape.layers)]
        kept = shape.layers * narrow * shape.width if settings.activation_checkpointing else sum(saved)
        per_token = -(-(kept + 2 * max(saved)) // layout.team)
        sharing = hardware.sharing_memory(ranks)
        return cls(sharing * (fixed + LOGIT_BYTES[hardware.kind] + RUNTIME_BYTES), sharing * per_token)

    def at(self, tokens: int) -> int:
        return self.fixed + self.per_token * tokens


def _tensor_ranks_part(shape: Shape, layer: int, tensor: int) -> int:
    """Of a block's parameters. Norms and experts are not split."""
    split = 2 * shape.head_width * (shape.heads + shape.kv_heads)
    split += 0 if shape.experts_in(layer) else 3 * shape.ffn_width
    return shape.parameters_in(layer) - shape.width * (split - split // tensor)


def _saved_by_block(shape: Shape, layer: int, settings: TrainSettings, narrow: int, layout: Layout) -> int:
    """Bytes of a token's activations over its whole team, for the backward pass."""
    eager = not settings.compile  # which keeps what a compiled block computes again
    values = (2 + 2 * eager + 2 * layout.tensor) * shape.width  # every tensor rank keeps the norms' outputs
    values += 2 * shape.head_width * (shape.heads + math.lcm(shape.kv_heads, layout.team))
    if not (experts := shape.experts_in(layer)):
        return narrow * (values + (3 + eager) * shape.ffn_width)
    values += experts.shared * (3 + eager) * experts.ffn_width
    values += experts.per_token * (shape.width + (3 + 2 * eager) * experts.ffn_width)
    router = 4 * (experts.count + shape.width * (narrow < 4)) + ROUTE_BYTES * experts.per_token
    return narrow * values + router


def fit_micro_batch(
    memory: Memory, settings: TrainSettings, hardware: Hardware, least: int, most: int
) -> int:
    """The tokens of one pass. `least` is the longest row or example, and `most` a team's part of a step."""
    tokens = settings.micro_batch_tokens or LARGEST_MICRO_BATCH[hardware.kind] * settings.context_ranks
    if not settings.micro_batch_tokens:
        while tokens > least and memory.at(tokens) > SHARE_TO_FILL * hardware.memory:
            tokens //= 2
    tokens = max(least, min(tokens, most))
    if memory.at(tokens) <= hardware.memory:
        return tokens
    if memory.fixed > hardware.memory:
        cause = f"{gigabytes(memory.fixed)} for its weights, gradients and optimizer alone"
        way_out = (
            "Choose a smaller --preset or --model, or shard it over more GPUs "
            "(--ranks, shard_ranks, tensor_ranks)."
        )
    else:
        cause = f"{gigabytes(memory.at(tokens))} with {tokens:,} tokens in a pass"
        way_out = (
            "Lower micro_batch_tokens or sequence_length, give --set activation_checkpointing=true, "
            "or share each pass among more GPUs (tensor_ranks, context_ranks)."
        )
    machine = "this machine has" if hardware.nodes == 1 else "the node with the least to spare has"
    place = machine if hardware.kind == "cpu" else f"each {hardware.name} has"
    raise UsageError(f"the model needs about {cause}, but {place} {gigabytes(hardware.memory)}. {way_out}")


def gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
