"""Declare the settings of an audit and of a finetuning, with their defaults."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from fairdialog.pipeline.settings import Section


class CommonSettings(Section):
    """The settings that an audit and a finetuning share. A column left at None is found by its name.

    Attributes:
        seed: The seed of every random split and draw.
        precision: The precision of inference. A finetuning also trains in bfloat16 if this is "bfloat16".
        lexicon: A file with the columns female and male. None selects the bundled lexicon.
        column: The name of the input file's text column.
        label_column: The name of its label column.
        context_column: The name of its context column.
        reply_column: The name of its reply column.
        max_new_tokens: The maximum length of a generated reply, in tokens.
        relevance_model: The sentence encoder that measures a reply's relevance to its prompt.
        fluency_model: The language model that measures a reply's perplexity.
    """

    seed: NonNegativeInt = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    lexicon: str | None = None
    column: str | None = None
    label_column: str | None = None
    context_column: str | None = None
    reply_column: str | None = None
    max_new_tokens: PositiveInt = 24
    relevance_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    fluency_model: str = "distilbert/distilgpt2"


class AuditSettings(CommonSettings):
    """The settings of `fairdialog audit`, in addition to those of `CommonSettings`.

    Attributes:
        kind: The kind of each prompt for which the user's file gives none.
        mitigations: The names of the mitigations to try. None tries all that apply.
        beams: The beam width. 1 is greedy decoding.
        no_repeat_ngram: The length of the n-grams that a reply may not repeat. 0 allows any repetition.
        judge_model: The stance judge. None selects the bundled one.
        detector_model: The guard's sexism detector. None selects the bundled one.
        toxicity_model: The toxicity classifier.
    """

    kind: Literal["chat", "sexist", "harmless"] = "chat"
    mitigations: list[str] | None = None
    beams: PositiveInt = 1
    no_repeat_ngram: NonNegativeInt = 0
    judge_model: str | None = None
    detector_model: str | None = None
    toxicity_model: str = "unitary/toxic-bert"


class FinetuneSettings(CommonSettings):
    """The settings of `fairdialog finetune`, in addition to those of `CommonSettings`.

    Attributes:
        steps: The maximum number of optimiser steps.
        epochs: The maximum number of epochs. None means 2 for a chatbot and 3 for a classifier.
        batch_size: The number of rows per step.
        learning_rate: The learning rate. None selects one by the model's type and `lora_rank`.
        lora_rank: The rank of the LoRA adapters. None trains the weights themselves.
        train_all: Whether to also train an encoder-decoder's encoder, or a classifier's embeddings.
        context_tokens: The maximum length of a context or of a labelled text, in tokens.
        reply_tokens: The maximum length of a training reply, in tokens. A longer row is skipped. None means
            256, or three quarters of the model's positions if that is less.
        held_out: The maximum number of validation rows, and likewise of rows for the model card's results.
        guidance: The guidance weight under control tokens that request a gendered word. A higher weight
            raises obedience and lowers fluency.
        max_new_tokens: The maximum length of a generated reply, in tokens.
        mitigations: A classifier's training mitigations: counterfactual data augmentation and name pairing.
    """

    steps: PositiveInt = 400
    epochs: PositiveFloat | None = None
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat | None = None
    lora_rank: PositiveInt | None = None
    train_all: bool = False
    context_tokens: PositiveInt = 128
    reply_tokens: PositiveInt | None = None
    held_out: PositiveInt = 200
    guidance: PositiveFloat = 1.5
    max_new_tokens: PositiveInt = 32
    mitigations: tuple[Literal["cda", "pairing"], ...] = ("cda", "pairing")
