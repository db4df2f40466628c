"""Check the models and files that a user's settings name, before the first notebook starts."""

from collections.abc import Iterator, Sequence

from fairdialog.data.corpora.word_lists import LEXICONS, read_lexicon
from fairdialog.data.files import read_labelled, read_texts
from fairdialog.data.sources import DataSource
from fairdialog.pipeline.config import PROFILE_DIRECTORY, RunConfig, load_settings
from fairdialog.pipeline.errors import convert_input_errors
from fairdialog.pipeline.paths import WORKS, is_evaluation, read_notebook_metadata
from fairdialog.pipeline.provenance import is_path_setting
from fairdialog.pipeline.settings import TINY_PREFIX, Settings

# Suffixes of the dotted names of the settings that require a particular model family.
CHATBOT_SETTINGS = (
    "dialogue.model",
    "fluency_model",
    "causal_model",
    "sexism.models",
    "sizes",
    "crows_model",
)
CLASSIFIER_SETTINGS = ("toxicity.model", "zero_shot_model", "default_model")


@convert_input_errors()
def check_user_inputs(config: RunConfig[Settings], notebooks: Sequence[str]) -> None:
    """Open each model and file that some notebooks will use, unless a bundled profile names it too.

    Args:
        config: The run's configuration.
        notebooks: The names of the notebooks that will run.

    Raises:
        RunError: If a model is missing or of the wrong family, or a file is missing or invalid.
    """
    works = {
        work
        for notebook in notebooks
        if not is_evaluation(notebook)
        for work in read_notebook_metadata(config.root, notebook).works
    }
    sections = {section for work in works for section in ("corpora", *WORKS[work])}
    bundled_values = {
        key_and_value
        for path in PROFILE_DIRECTORY.glob("*.yaml")
        for key_and_value in _list_path_settings(load_settings(path.stem))
    }
    settings = config.settings
    for key, value in _list_path_settings(settings):
        if (key, value) in bundled_values or key.partition(".")[0] not in sections or value in LEXICONS:
            continue
        if key == "corpora.lexicon":
            read_lexicon(value, DataSource())
        elif key == "prompts.tweets":
            read_texts(value)
        elif key == "sentiment.file":
            read_labelled(value, settings.sentiment.text_column, settings.sentiment.label_column)
        elif not value.startswith(TINY_PREFIX):
            _check_model(key, value)


def _list_path_settings(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield the dotted name and the value of each setting that may be a path, or of each item of its list."""
    for section, values in settings.model_dump().items():
        if not isinstance(values, dict):
            continue
        for name, value in values.items():
            if is_path_setting(name) and value:
                for item in [value] if isinstance(value, str) else value:
                    yield f"{section}.{name}", item


def _check_model(key: str, name: str) -> None:
    # These modules import transformers, which takes seconds.
    from fairdialog.models.checkpoint import resolve_model_directory
    from fairdialog.models.loading import require_family

    directory = resolve_model_directory(name)
    if key.endswith(CHATBOT_SETTINGS):
        require_family(directory, f"{name}, in {key},", "chatbot")
    elif key.endswith(CLASSIFIER_SETTINGS):
        require_family(directory, f"{name}, in {key},", "classifier")
