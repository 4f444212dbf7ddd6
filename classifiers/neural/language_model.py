"""Ask a local language model, and read its answer from the next token's probabilities."""

from os.path import commonprefix

import torch
import transformers

from classifiers.labelling.rubric import NoAnswer, Rubric, excerpt
from classifiers.neural.files import TransformerFiles
from core.errors import UsageError

MIN_ANSWER_SHARE = 0.5  # of the probability; with less, the model would sooner say something else
MIN_DOCUMENT_TOKENS = 64
_DOCUMENT = "CRAWLMILL_DOCUMENT"  # stands for it in the chat template


class LanguageModel:
    concurrency = 1

    def __init__(self, files: TransformerFiles, rubric: Rubric) -> None:
        self.name, self.rubric = files.name, rubric
        kinds = files.config.get("architectures") or []
        if not any(kind.endswith(("ForCausalLM", "LMHeadModel")) for kind in kinds):
            raise UsageError(
                f"--model {files.name} is a {' '.join(kinds) or 'model of no stated kind'}, which does not "
                "continue text. Give a chat model, such as HuggingFaceTB/SmolLM2-1.7B-Instruct."
            )
        transformers.logging.disable_progress_bar()
        device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            with files.folder() as folder:
                self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
                self._model = transformers.AutoModelForCausalLM.from_pretrained(
                    folder, dtype=torch.float32 if device == "cpu" else "auto", trust_remote_code=False
                )
        except Exception as error:  # transformers, tokenizers and safetensors each have their own
            cause = str(error).strip().partition("\n")[0]
            raise UsageError(
                f"--model {files.name} cannot be loaded: {cause} Copy or download it again."
            ) from None
        self._model.to(device)
        self._before, self._after, self._answers = self._frame()
        context = getattr(self._model.config, "max_position_embeddings", None) or 1 << 20
        self._room = context - len(self._before) - len(self._after)
        if self._room < MIN_DOCUMENT_TOKENS:
            raise UsageError(f"{self.name} reads {context:,} tokens, and the rubric fills them. Shorten it.")

    def _frame(self) -> tuple[list[int], list[int], list[int]]:
        """The ids before the document and after it, and the id that starts each answer."""
        prompt, has_template = self.rubric.prompt(_DOCUMENT), bool(self._tokenizer.chat_template)
        if has_template:
            chat, render = [{"role": "user", "content": prompt}], self._tokenizer.apply_chat_template
            prompt = str(render(chat, tokenize=False, add_generation_prompt=True, enable_thinking=False))
        before, _, after = prompt.rpartition(_DOCUMENT)
        after += ("" if has_template else "\n") + f"{self.rubric.field.capitalize()}: "
        # Encoded together, since tokenizers differ in whether a space belongs to the word after it.
        whole = [self._tokenizer.encode(after + one, add_special_tokens=False) for one in self.rubric.answers]
        shared = list(commonprefix(whole))  # noqa: RUF071
        answers = [token for ids in whole for token in ids[len(shared) : len(shared) + 1]]
        if len(set(answers)) < len(whole):
            raise UsageError(f"to {self.name}, two of the answers start alike. Give the classes other names.")
        return self._tokenizer.encode(before, add_special_tokens=not has_template), shared, answers

    def ids(self, text: str) -> list[int]:
        """The document is encoded apart, so that none of its text can become a control token."""
        document = self._tokenizer.encode(
            excerpt(text), add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return self._before + document[: self._room] + self._after

    @torch.inference_mode()
    def label(self, text: str) -> float | str:
        """A score is the mean of the digits, weighted by their probabilities."""
        ids = torch.tensor([self.ids(text)], device=self._model.device)
        everything = self._model(ids, logits_to_keep=1, use_cache=False).logits[0, -1].float().softmax(0)
        chances = everything[self._answers].cpu()
        if not chances.sum() >= MIN_ANSWER_SHARE:
            raise NoAnswer("nonsense", f"it would go on with {self._tokenizer.decode(everything.argmax())!a}")
        if self.rubric.classes:
            return self.rubric.classes[int(chances.argmax())]
        return round(float((chances * torch.arange(len(chances))).sum() / chances.sum()), 3)

    def close(self) -> None:
        pass
