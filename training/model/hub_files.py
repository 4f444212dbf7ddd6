"""Read and write a model's weights in Hugging Face's format."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from core.errors import RunError, UsageError
from tokenizer.vocabulary import Tokenizer
from training.model.hub_config import (
    CONFIG_FILE,
    GENERATION_FILE,
    check_kind,
    config_of,
    locate_model,
    read_shape,
)
from training.model.hub_weights import (
    EMBEDDING,
    HEAD,
    INDEX_FILE,
    ROUTER_BIAS,
    SCORE,
    STACKED,
    WEIGHTS_FILE,
    check_weights,
    empty_tensors,
    parameter_sizes,
    stored_name,
    stored_parts,
    stored_tensors,
)
from training.model.llama import Llama
from training.model.shape import Shape
from training.model.weights import Rows, fill
from training.ops.attention import before_ampere

SHARD_BYTES = 5 * 10**9
_HEADER_ROOM = 1000  # bytes of a file for each of its tensors, generously
_ROWS_AT_ONCE = 4096


def stored_rows(folder: Path) -> Rows:
    """Rows past the end of the stored embedding or head are its mean, so new tokens start out ordinary.

    A score head that is not stored starts at zero.
    """
    tensors = stored_tensors(folder)

    def rows(name: str, start: int, stop: int) -> Tensor:
        if name == SCORE and name not in tensors:
            return torch.zeros(1, tensors[stored_name(EMBEDDING)].size[1])
        if STACKED not in name:
            return rows_of(stored_name(name), start, stop, grows=name in (EMBEDDING, HEAD))
        each = tensors[stored_name(name)].size[0]
        return torch.cat(
            [
                rows_of(stored_name(name, first // each), max(0, start - first), min(each, stop - first))
                for first in range(start - start % each, stop, each)
            ]
        )

    def rows_of(name: str, start: int, stop: int, grows: bool = False) -> Tensor:
        count = tensors[name].size[0]
        if stop > count and not grows:
            raise ValueError(f"{name} has {count} rows in {folder}, not {stop}")
        with safe_open(tensors[name].file, "pt") as file:
            stored = file.get_slice(name)
            if stop <= count:
                return stored[start:stop]
            firsts = range(0, count, _ROWS_AT_ONCE)
            sums = [stored[first : min(first + _ROWS_AT_ONCE, count)].float().sum(0) for first in firsts]
            new = (torch.stack(sums).sum(0) / count).expand(stop - max(start, count), -1)
            return torch.cat([stored[start:count], new]) if start < count else new

    return rows


def load_model(
    name: str,
    offline: bool = False,
    device: torch.device | str | None = None,
    dtype: torch.dtype | None = None,
    reward: bool = False,
) -> tuple[Llama, Tokenizer]:
    """For inference: by default on a GPU if there is one, and in bf16 if that has it, else in float32."""
    folder = locate_model(name, offline)
    shape = read_shape(folder)
    check_kind(folder, shape, reward)
    check_weights(folder, shape)
    tokenizer = Tokenizer.load(folder)
    if tokenizer.vocab_size > shape.vocab_size:
        raise UsageError(
            f"the tokenizer in {folder} has {tokenizer.vocab_size:,} ids, but the model only "
            f"{shape.vocab_size:,}. Put the model's own tokenizer there."
        )
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    dtype = dtype or (torch.bfloat16 if device.type == "cuda" and not before_ampere() else torch.float32)
    return whole_model(folder, shape, device, dtype), tokenizer


def whole_model(folder: Path, shape: Shape, device: torch.device, dtype: torch.dtype) -> Llama:
    """Unsharded. `shape` may have rows or a score head that the folder lacks."""
    with torch.device("meta"):
        model = Llama(shape).to(dtype)
    fill(model.to_empty(device=device), stored_rows(folder))
    return model.eval()


@contextmanager
def within_memory(way_out: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        on_cpu = "run on the CPU with an empty CUDA_VISIBLE_DEVICES"
        raise RunError(
            f"the GPU ran out of memory. Choose a smaller model, {way_out}, or {on_cpu}."
        ) from None


def save_model(
    folder: Path,
    shape: Shape,
    tensors: Iterable[tuple[str, Tensor]],
    tokenizer: Tokenizer,
    dtype: torch.dtype,
) -> None:
    """`tensors` are the whole `state_dict` of a `Llama(shape)`. config.json is written last."""
    if tokenizer.vocab_size > shape.vocab_size:
        raise ValueError(f"{shape.vocab_size} rows cannot serve a tokenizer of {tokenizer.vocab_size} ids")
    folder.mkdir(parents=True, exist_ok=True)
    for stale in (folder / CONFIG_FILE, folder / INDEX_FILE, *folder.glob("model*.safetensors")):
        stale.unlink(missing_ok=True)
    _name_shards(folder, _write_shards(folder, _as_stored(shape, tensors, dtype)))
    tokenizer.save(folder)
    ids = {"bos_token_id": tokenizer.begin_id, "eos_token_id": _one_or_list(tokenizer.stop_ids)}
    if shape.predicts:  # not in config.json, where transformers would take it as a row never to train
        _write_json(folder / GENERATION_FILE, ids | {"pad_token_id": tokenizer.pad_id})
    elif tokenizer.pad_id not in tokenizer.stop_ids:  # transformers scores the last token that is not this
        ids["pad_token_id"] = tokenizer.pad_id
    type_name = str(dtype).removeprefix("torch.")
    _write_json(folder / CONFIG_FILE, config_of(shape) | ids | {"dtype": type_name, "torch_dtype": type_name})


def _as_stored(
    shape: Shape, tensors: Iterable[tuple[str, Tensor]], dtype: torch.dtype
) -> Iterator[tuple[str, Tensor]]:
    """Copies on the host, under their names in the files."""
    awaited = parameter_sizes(shape)
    for name, tensor in tensors:
        if awaited.pop(name, None) != tensor.shape:
            raise ValueError(f"{name} of size {tuple(tensor.shape)} is repeated, or no part of this model")
        names, kind = stored_parts(name, shape), torch.float32 if name.endswith(ROUTER_BIAS) else dtype
        for stored, part in zip(names, tensor.detach().chunk(len(names)), strict=True):
            yield stored, part.to("cpu", kind, copy=True).contiguous()
    if awaited:
        raise ValueError(f"{next(iter(awaited))} was not among the tensors")
    yield from ((name, torch.empty(size, dtype=dtype)) for name, size in empty_tensors(shape).items())


def _write_shards(folder: Path, tensors: Iterable[tuple[str, Tensor]]) -> dict[Path, dict[str, int]]:
    """Each file's tensors, with their bytes. A tensor over the limit gets a file to itself."""
    shards: dict[Path, dict[str, int]] = {}
    held: dict[str, Tensor] = {}

    def flush() -> None:
        file = folder / f"model-{len(shards)}.safetensors"
        save_file(held, file, {"format": "pt"})
        # safetensors makes it private, and a server could not read it.
        file.chmod(folder.stat().st_mode & 0o666)
        shards[file] = {name: tensor.nbytes for name, tensor in held.items()}
        held.clear()

    for name, tensor in tensors:
        if held and sum(part.nbytes + _HEADER_ROOM for part in (*held.values(), tensor)) > SHARD_BYTES:
            flush()
        held[name] = tensor
    flush()
    return shards


def _name_shards(folder: Path, shards: dict[Path, dict[str, int]]) -> None:
    if len(shards) == 1:
        next(iter(shards)).rename(folder / WEIGHTS_FILE)
        return
    places: dict[str, str] = {}
    for number, (file, names) in enumerate(shards.items(), 1):
        named = file.rename(folder / f"model-{number:05}-of-{len(shards):05}.safetensors")
        places |= dict.fromkeys(names, named.name)
    total_size = sum(sum(sizes.values()) for sizes in shards.values())
    _write_json(folder / INDEX_FILE, {"metadata": {"total_size": total_size}, "weight_map": places})


def _one_or_list(ids: Iterable[int]) -> int | list[int]:
    """Older tools take only a number."""
    listed = list(ids)
    return listed[0] if len(listed) == 1 else listed


def _write_json(file: Path, values: dict[str, Any]) -> None:
    file.write_text(json.dumps(values, indent=2, sort_keys=True) + "\n")
