"""What a model's safetensors files hold, read from their headers. No torch here."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import safetensors
from upath import UPath

from core import storage
from core.errors import UsageError
from training.model.shape import Shape

WEIGHTS_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
EMBEDDING, HEAD, SCORE = "embed_tokens.weight", "lm_head.weight", "score.weight"
ROUTER_BIAS, STACKED = "mlp.gate.e_score_correction_bias", "mlp.experts."

_FLOATS = ("BF16", "F16", "F32", "F64")
_ROPE_TABLE = "rotary_emb.inv_freq"  # old files store it, but transformers too computes it from the config
_SAMPLES, _SAMPLE_BYTES = 16, 16_384  # of each tensor


@dataclass(frozen=True)
class StoredTensor:
    file: Path
    dtype: str
    size: tuple[int, ...]
    start: int  # bytes into the file
    stop: int

    def digest(self) -> bytes:
        """Of evenly spaced samples, both ends among them. A small tensor is read whole."""
        digest = hashlib.sha256(f"{self.dtype} {self.size}".encode())
        sample = min(_SAMPLE_BYTES, self.stop - self.start)
        room = self.stop - self.start - sample
        with self.file.open("rb", buffering=0) as stream:
            for offset in sorted({room * number // (_SAMPLES - 1) for number in range(_SAMPLES)}):
                stream.seek(self.start + offset)
                digest.update(stream.read(sample))
        return digest.digest()


def stored_name(parameter: str, expert: int = 0) -> str:
    """Of the experts' stacked matrices, a file holds each apart."""
    name = parameter.replace(STACKED, f"{STACKED}{expert}.")
    return name if name in (HEAD, SCORE) else f"model.{name}"


def stored_parts(parameter: str, shape: Shape) -> list[str]:
    """The stored tensors whose rows, in order, make it up."""
    count = shape.experts.count if shape.experts and STACKED in parameter else 1
    return [stored_name(parameter, expert) for expert in range(count)]


def parameter_sizes(shape: Shape) -> dict[str, tuple[int, ...]]:
    """Of the `state_dict` of `Llama(shape)`, without building it."""
    queries, keys = shape.heads * shape.head_width, shape.kv_heads * shape.head_width
    attention = {
        "input_layernorm.weight": (shape.width,),
        "self_attn.q_proj.weight": (queries, shape.width),
        "self_attn.k_proj.weight": (keys, shape.width),
        "self_attn.v_proj.weight": (keys, shape.width),
        "self_attn.o_proj.weight": (shape.width, queries),
        "post_attention_layernorm.weight": (shape.width,),
    }
    blocks = (attention | _mlp_sizes(shape, layer) for layer in range(shape.layers))
    return {
        EMBEDDING: (shape.vocab_size, shape.width),
        **{f"layers.{n}.{name}": size for n, block in enumerate(blocks) for name, size in block.items()},
        "norm.weight": (shape.width,),
        **({HEAD: (shape.vocab_size, shape.width)} if shape.has_own_head else {}),
        **({SCORE: (1, shape.width)} if shape.scores else {}),
    }


def _mlp_sizes(shape: Shape, layer: int) -> dict[str, tuple[int, ...]]:
    if not (experts := shape.experts_in(layer)):
        return _swiglu_sizes("mlp.", shape.width, shape.ffn_width)
    shared = _swiglu_sizes("mlp.shared_experts.", shape.width, experts.shared * experts.ffn_width)
    return {
        "mlp.gate.weight": (experts.count, shape.width),
        ROUTER_BIAS: (experts.count,),
        **_swiglu_sizes(STACKED, shape.width, experts.ffn_width, experts.count),
        **(shared if experts.shared else {}),
    }


def _swiglu_sizes(prefix: str, width: int, hidden: int, count: int = 1) -> dict[str, tuple[int, ...]]:
    return {
        f"{prefix}gate_proj.weight": (count * hidden, width),
        f"{prefix}up_proj.weight": (count * hidden, width),
        f"{prefix}down_proj.weight": (count * width, hidden),
    }


def empty_tensors(shape: Shape) -> dict[str, tuple[int, ...]]:
    """Where no expert is shared, transformers still looks for one, of width 0."""
    layers = [n for n in range(shape.layers) if (experts := shape.experts_in(n)) and not experts.shared]
    blocks = (_swiglu_sizes(f"model.layers.{n}.mlp.shared_experts.", shape.width, 0) for n in layers)
    return {name: size for block in blocks for name, size in block.items()}


def _stored_sizes(shape: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    for parameter, (rows, *columns) in parameter_sizes(shape).items():
        parts = stored_parts(parameter, shape)
        yield from ((name, (rows // len(parts), *columns)) for name in parts)
    yield from empty_tensors(shape).items()


def weight_files(folder: Path) -> list[Path]:
    """As in transformers, a single file wins over an index."""
    if (folder / WEIGHTS_FILE).is_file():
        return [folder / WEIGHTS_FILE]
    index = folder / INDEX_FILE
    if not index.is_file():
        raise UsageError(
            f"{folder} holds no {WEIGHTS_FILE} or {INDEX_FILE}. Only safetensors weights are read; "
            "transformers' save_pretrained() converts others."
        )
    listing = storage.read_json(UPath(index))
    places = listing.get("weight_map") if isinstance(listing, dict) else None
    names = list(places.values()) if isinstance(places, dict) else []
    if not names or not all(map(_is_shard_name, names)):
        raise UsageError(
            f"{index} needs a weight_map that names .safetensors files beside it. Copy it again."
        )
    return [folder / name for name in sorted(set(names))]


def _is_shard_name(name: object) -> bool:
    return isinstance(name, str) and name.endswith(".safetensors") and name.isprintable() and "/" not in name


def stored_tensors(folder: Path) -> dict[str, StoredTensor]:
    """By their names in the files."""
    tensors: dict[str, StoredTensor] = {}
    for file in weight_files(folder):
        for name, tensor in _read_header(file).items():
            if name in tensors:
                raise UsageError(
                    f"{name!r} is in both {tensors[name].file} and {file}. Copy the model again."
                )
            tensors[name] = tensor
    return tensors


def _read_header(file: Path) -> dict[str, StoredTensor]:
    if not file.is_file():
        raise UsageError(f"{file} is missing, but {INDEX_FILE} lists it. Copy the model again.")
    try:
        with file.open("rb") as stream, safetensors.safe_open(file, "numpy"):  # checks, but shows no offsets
            header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
            base = stream.tell()
    except (safetensors.SafetensorError, OSError, ValueError, MemoryError) as error:
        raise UsageError(
            f"{file} is cut, damaged or unreadable ({error}). Copy it again, or run `git lfs pull` in a "
            "clone. If crawlmill downloaded it, delete it."
        ) from None
    header.pop("__metadata__", None)
    return {
        name: StoredTensor(file, entry["dtype"], tuple(entry["shape"]), base + start, base + stop)
        for name, entry in header.items()
        for start, stop in [entry["data_offsets"]]
    }


def check_weights(folder: Path, shape: Shape) -> str:
    """Check that the files hold exactly a model of `shape`, and return a fingerprint of its weights.

    The fingerprint samples 256 kB of every tensor. It tells trained models apart, but is no checksum.
    """
    found = {
        name: tensor for name, tensor in stored_tensors(folder).items() if not name.endswith(_ROPE_TABLE)
    }
    mismatch = f"the weights in {folder} do not fit its config.json"
    for name, size in _stored_sizes(shape):
        if name not in found:
            raise UsageError(f"{mismatch}: {name} is missing. Copy the model again.")
        if found[name].dtype not in _FLOATS:
            raise UsageError(
                f"{found[name].file} holds quantised weights ({name} is {found[name].dtype}). "
                "Choose the model's bf16, fp16 or fp32 release."
            )
        if found[name].size != size:
            raise UsageError(f"{mismatch}: {name} is {found[name].size}, not {size}. Copy the model again.")
    expected = dict(_stored_sizes(shape))
    if shape.tied and HEAD in found and found.pop(HEAD).digest() != found[stored_name(EMBEDDING)].digest():
        raise UsageError(f"{mismatch}: {HEAD} is not the embedding. Set tie_word_embeddings to false there.")
    if unexpected := sorted(found.keys() - expected.keys()):
        raise UsageError(
            f"{mismatch}: it has no place for {unexpected[0]!r} ({len(unexpected)} such in all). "
            "Choose a plain Llama model, with any adapter merged in."
        )
    return hashlib.sha256(b"".join(found[name].digest() for name in expected)).hexdigest()
