"""Give an encoder a head, and train both."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers

from classifiers.neural.files import TransformerFiles
from classifiers.neural.network import Network
from classifiers.quality import TOP_SCORE
from core.errors import RunError, UsageError

BATCH_ROWS = 16
_RATE_TIMES_WIDTH = 5e-5 * 768  # BERT's rate at BERT's width; a narrower model takes a higher one
_WARM_UP = 0.1
_SORTED_BATCHES = 20  # this many batches' rows are sorted by length together, which saves padding
_REPORTS = 10


def fine_tune(
    base: TransformerFiles,
    texts: Sequence[str],
    targets: np.ndarray,
    labels: Sequence[str],
    out: Path,
    epochs: int,
    max_tokens: int,
    progress: Callable[[str], None],
) -> None:
    """`targets` is (texts, labels), from 0 to 1. One label gives a regression head."""
    torch.manual_seed(0)
    network = _with_new_head(base, labels, targets)
    model, device = network.model.train(), network.model.device.type
    # Saved with the tokenizer, so that the model later reads as much as it was trained on.
    network.tokenizer.model_max_length = min(network.tokenizer.model_max_length, max_tokens)
    rows, rng = network.encode(texts), np.random.default_rng(0)
    batches = [batch for _ in range(epochs) for batch in _shuffled_batches(rows, rng)]

    # Half of a small model's weights, of which a few thousand texts would move only the common words'.
    model.get_input_embeddings().requires_grad_(False)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, _RATE_TIMES_WIDTH / model.config.hidden_size, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, int(_WARM_UP * len(batches)), len(batches)
    )
    losses = []
    for step, batch in enumerate(batches, 1):
        with torch.autocast(device, torch.bfloat16, enabled=_has_bfloat16(device)):
            logits = network.logits([rows[n] for n in batch])
        wanted = torch.from_numpy(targets[batch]).to(logits)
        loss = F.mse_loss(logits, wanted * TOP_SCORE) if len(labels) == 1 else F.cross_entropy(logits, wanted)
        if not loss.isfinite():
            raise RunError(f"the loss is not a number at step {step}. Try another --base.")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item())
        if step * _REPORTS % len(batches) < _REPORTS:
            progress(f"step {step:,} of {len(batches):,}: loss {np.mean(losses):.3f}")
            losses = []
    model.save_pretrained(out)
    network.tokenizer.save_pretrained(out)


def _with_new_head(base: TransformerFiles, labels: Sequence[str], targets: np.ndarray) -> Network:
    network = Network.load(
        base,
        id2label=dict(enumerate(labels)),
        label2id={label: n for n, label in enumerate(labels)},
        problem_type="regression" if len(labels) == 1 else "single_label_classification",
        ignore_mismatched_sizes=True,
    )
    body = f"{network.model.base_model_prefix}."
    if lacking := [name for name in network.untrained if name.startswith(body) and "pooler" not in name]:
        raise UsageError(f"--base: {base.name} lacks the weights {', '.join(lacking[:3])}. Copy it again.")
    last = [layer for layer in network.model.modules() if isinstance(layer, torch.nn.Linear)][-1]
    if len(labels) == 1 and last.out_features == 1 and last.bias is not None:
        # Or a short run spends its steps on finding the mean.
        torch.nn.init.constant_(last.bias, float(targets.mean()) * TOP_SCORE)
    return network


def _shuffled_batches(rows: Sequence[np.ndarray], rng: np.random.Generator) -> list[list[int]]:
    order, batches = rng.permutation(len(rows)).tolist(), []
    for start in range(0, len(order), _SORTED_BATCHES * BATCH_ROWS):
        alike = sorted(order[start : start + _SORTED_BATCHES * BATCH_ROWS], key=lambda n: len(rows[n]))
        batches += [alike[n : n + BATCH_ROWS] for n in range(0, len(alike), BATCH_ROWS)]
    return [batches[n] for n in rng.permutation(len(batches))]


def _has_bfloat16(device: str) -> bool:
    """In hardware: emulated, it is far slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
