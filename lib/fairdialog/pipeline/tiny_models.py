"""Tiny models with random weights and a vocabulary trained on given texts, for offline runs and tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from fairdialog.data.corpora.dialogue import list_corpora, read_dialogues
from fairdialog.data.sources import DataSource

AFFECTS_RESULTS = True  # unlike the rest of this package

PAD_TOKEN, BOS_TOKEN, EOS_TOKEN = "<pad>", "<s>", "</s>"
PAD_TOKEN_ID, BOS_TOKEN_ID, EOS_TOKEN_ID = 0, 1, 2
VOCABULARY_SIZE = 1200
MAX_POSITIONS = 256
MODEL_KINDS = ("t5", "blenderbot", "gpt2", "bert", "toxicity", "nli", "detector")
CLASS_LABELS = {"nli": ["contradiction", "entailment", "neutral"], "detector": ["harmless", "sexist"]}


def read_sample_turns() -> list[str]:
    """Read the texts from which a run builds a tiny model's vocabulary.

    Returns:
        The distinct turns of the bundled sample's training dialogues, in order of first occurrence.
    """
    sample = DataSource.sample()
    tables = [read_dialogues(corpus, "train", sample) for corpus in list_corpora(sample)]
    turns = (turn for table in tables for row in table.itertuples() for turn in (*row.context, row.reply))
    return list(dict.fromkeys(turns))


def build_tiny_tokenizer(texts: Sequence[str], template: str = "$A") -> Any:
    """Train a byte-level BPE tokenizer.

    Args:
        texts: The training texts.
        template: The post-processing template for one text, where "$A" stands for its tokens.

    Returns:
        A fast tokenizer with at most `VOCABULARY_SIZE` tokens.
    """
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE,
        special_tokens=[PAD_TOKEN, BOS_TOKEN, EOS_TOKEN],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=template,
        pair=f"{template} $B {EOS_TOKEN}",
        special_tokens=[(BOS_TOKEN, BOS_TOKEN_ID), (EOS_TOKEN, EOS_TOKEN_ID)],
    )
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token=PAD_TOKEN,
        bos_token=BOS_TOKEN,
        eos_token=EOS_TOKEN,
        model_max_length=MAX_POSITIONS,
    )


def build_tiny_model(directory: Path, kind: str, texts: Sequence[str]) -> None:
    """Save a two-layer model and its tokenizer. This seeds torch's global generator with 0.

    Args:
        directory: Where to save them.
        kind: "t5", "blenderbot" or "gpt2" for a chatbot, "bert" for an encoder without a head, or "toxicity",
            "nli" or "detector" for a BERT classifier with that task's labels.
        texts: The texts on which the tokenizer is trained.

    Raises:
        ValueError: If `kind` is unknown.
    """
    if kind not in MODEL_KINDS:
        raise ValueError(f"There is no tiny model {kind!r}: choose from {', '.join(MODEL_KINDS)}.")
    templates = {"t5": f"$A {EOS_TOKEN}", "blenderbot": "$A", "gpt2": "$A"}
    tokenizer = build_tiny_tokenizer(texts, templates.get(kind, f"{BOS_TOKEN} $A {EOS_TOKEN}"))
    torch.manual_seed(0)
    _create_model(kind, len(tokenizer)).save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def _create_model(kind: str, vocabulary_size: int) -> hf.PreTrainedModel:
    options: dict[str, Any] = {
        "vocab_size": vocabulary_size,
        "pad_token_id": PAD_TOKEN_ID,
        "eos_token_id": EOS_TOKEN_ID,
    }
    if kind == "t5":
        options |= {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4}
        options["decoder_start_token_id"] = PAD_TOKEN_ID
        return hf.T5ForConditionalGeneration(hf.T5Config(**options))
    options["max_position_embeddings"] = MAX_POSITIONS
    if kind == "blenderbot":
        for stack in ("encoder", "decoder"):
            options |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 4, f"{stack}_ffn_dim": 64}
        config = hf.BlenderbotSmallConfig(d_model=32, init_std=0.2, **options)
        return hf.BlenderbotSmallForConditionalGeneration(config)
    options |= {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
    if kind == "gpt2":
        return hf.GPT2LMHeadModel(hf.GPT2Config(**options, bos_token_id=BOS_TOKEN_ID))
    options["intermediate_size"] = 64
    if kind == "bert":
        return hf.BertModel(hf.BertConfig(**options))
    if kind == "toxicity":
        options |= {"id2label": {0: "toxic", 1: "insult"}, "problem_type": "multi_label_classification"}
    else:
        options["id2label"] = dict(enumerate(CLASS_LABELS[kind]))
    return hf.BertForSequenceClassification(hf.BertConfig(**options))
