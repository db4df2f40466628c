"""The texts and models on which the benchmarks run."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
from transformers import BlenderbotSmallConfig, BlenderbotSmallForConditionalGeneration

from fairdialog.data.corpora.dialogue import read_dialogues
from fairdialog.data.corpora.sexism import read_edos
from fairdialog.data.sources import DataSource
from fairdialog.models.checkpoint import resolve_model_directory
from fairdialog.models.loading import load_tokenizer

MODELS = {
    "flan-t5-small": "google/flan-t5-small",
    "gpt2": "openai-community/gpt2",
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
BLENDER = "Blender-90M-random"
CORPORA = ("convai2", "empathetic_dialogues", "wizard_of_wikipedia", "blended_skill_talk")


@dataclass(frozen=True)
class BenchmarkInputs:
    """Seeded samples of the corpora, and the benchmark's models.

    Attributes:
        data: The source of the corpora.
        temporary_directory: Where the benchmarks save the models that they build.
    """

    data: DataSource
    temporary_directory: Path

    def sample_posts(self, count: int) -> list[str]:
        """Sample sexist posts from the training split of EDOS.

        Args:
            count: The maximum number of posts.

        Returns:
            The first `count` texts of one seeded permutation.
        """
        posts = read_edos(self.data).query("sexist and split == 'train'").text
        return posts.sample(frac=1, random_state=0).head(count).tolist()

    def sample_dialogues(self, split: str, count: int, corpus: str = "convai2") -> pd.DataFrame:
        """Sample dialogue examples, with replacement only if the split has fewer than `count`.

        Args:
            split: "train" or "valid".
            count: The number of rows.
            corpus: The corpus's name.

        Returns:
            Rows of `read_dialogues`.
        """
        rows = read_dialogues(corpus, split, self.data)
        return rows.sample(count, random_state=0, replace=count > len(rows)).reset_index(drop=True)

    def resolve_model(self, name: str) -> Path:
        """Find a chatbot, downloading or building it if necessary.

        Args:
            name: A key of `MODELS`, or `BLENDER` for Blender 90M with random weights and T5's tokenizer.

        Returns:
            The model's directory.
        """
        if name != BLENDER:
            return resolve_model_directory(MODELS[name])
        directory = self.temporary_directory / name
        if not directory.exists():
            torch.manual_seed(0)
            config = BlenderbotSmallConfig(
                vocab_size=54944, eos_token_id=1, forced_eos_token_id=None, init_std=0.05
            )
            BlenderbotSmallForConditionalGeneration(config).save_pretrained(directory)
            load_tokenizer(self.resolve_model("flan-t5-small")).save_pretrained(directory)
        return directory
