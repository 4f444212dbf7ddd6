"""The calls that one rank makes of each op in a pass of training."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch

from training.config.settings import PretrainSettings, TrainSettings
from training.launch.hardware import Hardware
from training.launch.job import Job
from training.launch.memory import RUNTIME_BYTES, Memory
from training.loop.sharding import DTYPES
from training.model.shape import Shape
from training.ops.head.cross_entropy import summed_cross_entropy, target_log_probs
from training.tuning.autotuner import calls
from training.tuning.autotuner.calls import Call, Cost

HEAD_OPS = {
    **dict.fromkeys(("pretrain", "sft"), summed_cross_entropy),
    **dict.fromkeys(("dpo", "ppo", "grpo"), target_log_probs),
}
BYTES_OF_A_VALUE = 48  # in a proof: itself and its gradient in float64, and several answers in its own type
SHARE_OF_MEMORY = 0.75
MOST_FLOPS = {"cpu": 3 * 10**11, "cuda": 5 * 10**13}  # of one float64 reference: under a minute


@dataclass(frozen=True)
class Workload:
    shape: Shape
    settings: TrainSettings  # resolved, as in a Job
    lengths: tuple[int, ...]  # of the rows, in each phase that the run reaches
    hardware: Hardware
    ranks: int = 1

    @classmethod
    def of(cls, job: Job) -> Self:
        lengths = tuple(stretch.sequence_length for stretch in job.schedule.stretches)
        return cls(job.shape, job.settings, lengths, job.hardware, job.ranks)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.settings.precision]

    @property
    def has_documents(self) -> bool:
        return not isinstance(self.settings, PretrainSettings) or self.settings.mask == "document"

    @property
    def allowance(self) -> Cost:
        """For one proof. A process keeps its peak of resident memory, so a CPU's is what training needs."""
        memory = self.hardware.memory
        if self.hardware.kind == "cpu":
            needed = Memory.of(self.shape, self.settings, self.hardware, self.ranks).at(self._tokens)
            memory = needed // self.hardware.sharing_memory(self.ranks) - RUNTIME_BYTES
        return Cost(int(SHARE_OF_MEMORY * memory / BYTES_OF_A_VALUE), MOST_FLOPS[self.hardware.kind])

    def passes(self) -> list[tuple[int, int]]:
        """The rows and the length of each kind of pass."""
        if isinstance(self.settings, PretrainSettings):
            return [(max(1, self._tokens // length), length) for length in sorted(set(self.lengths))]
        # Chats are packed into one row of any length. An odd one has partial tiles, and suits many files.
        return [(1, max(5, (1 << self._tokens.bit_length() - 1) - 3))]

    def calls(self) -> dict[str, list[Call]]:
        """By the op's name. Equal calls are joined, and the kinds of pass weigh the same."""
        joined: dict[str, dict[str, Call]] = defaultdict(dict)
        for rows, length in self.passes():
            for name, call in self._calls_in(rows, length):
                earlier = joined[name].get(str(call))
                count = call.count / len(self.passes()) + (earlier.count if earlier else 0)
                joined[name][str(call)] = dataclasses.replace(call, count=count)
        return {name: list(found.values()) for name, found in joined.items()}

    @property
    def _tokens(self) -> int:
        return self.settings.micro_batch_tokens or 1

    def _calls_in(self, rows: int, length: int) -> Iterator[tuple[str, Call]]:
        shape, split, context = self.shape, self.settings.tensor_ranks, self.settings.context_ranks
        layers, width, size = shape.layers, shape.width, shape.head_width
        heads, kv_heads = shape.heads // split, shape.kv_heads // split
        # A rank's own tokens, and those of all its tensor ranks.
        whole = own = gathered = {"rows": rows, "time": length}
        if split * context > 1:
            own = {"rows": 1, "time": -(-rows * length // (split * context))}
            gathered = {"rows": 1, "time": own["time"] * split}

        queries, keys = heads // context, kv_heads // math.gcd(kv_heads, context)
        grouped = {"kv_heads": keys, "group": queries // keys, "size": size}
        yield "attention", calls.attention(layers, self.has_documents, **whole, **grouped)
        yield "rms_norm", calls.rms_norm(2 * layers + 1, shape.norm_eps, **own, width=width)
        for turned in (queries, keys):
            yield "rope", calls.rope(layers, **whole, heads=turned, size=size)
        for outputs in (heads * size, kv_heads * size, kv_heads * size):
            yield "linear", calls.linear(layers, **gathered, inputs=width, outputs=outputs)
        yield "linear", calls.linear(layers, **gathered, inputs=heads * size, outputs=width)

        for experts, count in Counter(map(shape.experts_in, range(layers))).items():
            tokens = own if experts else gathered
            if hidden := experts.shared * experts.ffn_width if experts else shape.ffn_width // split:
                yield "swiglu", calls.swiglu(count, **tokens, width=hidden)
                yield "linear", calls.linear(2 * count, **tokens, inputs=width, outputs=hidden)
                yield "linear", calls.linear(count, **tokens, inputs=hidden, outputs=width)
            if experts:
                routed, hidden = own["rows"] * own["time"] * experts.per_token, experts.ffn_width
                yield "swiglu", calls.experts_swiglu(count, time=routed, width=hidden)
                for times, inputs, outputs in ((2 * count, width, hidden), (count, hidden, width)):
                    sizes = {"time": routed, "experts": experts.count, "inputs": inputs, "outputs": outputs}
                    yield "grouped_product", calls.grouped_product(times, **sizes)
        if op := HEAD_OPS.get(self.settings.stage):
            yield op.name, calls.head(1, op, **own, width=width, vocabulary=shape.vocab_size)
