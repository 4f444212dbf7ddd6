"""Tiny transformers with random weights, over a vocabulary of a few words."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["<s>", "<pad>", "</s>", "<unk>", "wheat", "chaff", "mill", "sum", "loop"]
POSITIONS = 34  # RoBERTa can use two fewer


def write_network(folder, labels=None, bias=None):
    """Without labels, it has no head."""
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>").save_pretrained(folder)
    config = transformers.RobertaConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=POSITIONS,
        initializer_range=0.3,
        **({"id2label": dict(enumerate(labels))} if labels else {}),
    )
    torch.manual_seed(0)
    model = (transformers.RobertaForSequenceClassification if labels else transformers.RobertaModel)(config)
    if bias is not None:
        torch.nn.init.constant_(model.classifier.out_proj.bias, bias)
    model.save_pretrained(folder)
    return str(folder)


def plain_logits(folder, texts):
    """As transformers' own documentation runs a model: one text at a time, on the CPU."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = [tokenizer(text, truncation=True, max_length=POSITIONS - 2, return_tensors="pt") for text in texts]
    with torch.no_grad():
        return torch.cat([model(**row).logits for row in rows])
