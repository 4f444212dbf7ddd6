"""Answer one prompt as text, piece by piece."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from core.errors import UsageError
from training.inference.generate import Sampling, stream
from training.inference.text import PlainText, decode_stream, for_terminal
from training.model.hub_files import load_model, within_memory
from training.safety.guard import Guard


@within_memory("lower --max-tokens")
def reply(
    folder: Path,
    prompt: str,
    system: str | None,
    raw: bool,
    max_tokens: int,
    sampling: Sampling,
    write: Callable[[str], None],
    guard: Guard | None = None,
) -> str | None:
    """Why the answer was cut short, or None if the model ended it."""
    model, tokenizer = load_model(str(folder))
    if chat := tokenizer.has_chat_template and not raw:
        turns = [("system", system), ("user", prompt)]
        messages = [{"role": role, "content": text} for role, text in turns if text is not None]
        ids = tokenizer.render_chat(messages, add_generation_prompt=True).ids
    elif system is not None:
        cause = "--raw leaves that out" if raw else f"the model in {folder} has none"
        raise UsageError(f"--system needs a chat template, and {cause}. Put its text in the prompt.")
    else:
        ids = PlainText.of(folder, tokenizer).encode(prompt)
    made, stops, context = [], tokenizer.stop_ids, model.shape.context
    if guard and not 0 < context <= len(ids):  # `stream` refuses such a prompt, and sooner
        guard.screen(prompt, None)

    def spoken() -> Iterator[int]:
        for _, token in stream(model, [ids], tokenizer, max_tokens, sampling):
            made.append(token)
            if token not in stops:
                yield token

    pieces: Iterable[str] = decode_stream(tokenizer, spoken(), () if chat else ids)
    if guard:  # nothing is shown before the verdict
        pieces = [whole := "".join(pieces)]
        guard.screen(prompt, whole)
    for piece in pieces:
        write(for_terminal(piece))
    if made[-1] in stops:
        return None
    stopped = f"stopped after {len(made):,} tokens"
    if len(ids) + len(made) == context:
        return f"{stopped}, as the model's context of {context:,} is full."
    return f"{stopped}, as --max-tokens allows no more."
