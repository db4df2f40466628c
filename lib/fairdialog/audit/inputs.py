"""Read an audit's prompts, replies or texts, and select the output directory of a run from its inputs."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairdialog.audit.probes import (
    PROMPT_KINDS,
    build_prompts,
    read_bundled_classifier_texts,
    read_bundled_texts,
    validate_texts,
)
from fairdialog.audit.settings import AuditSettings, CommonSettings
from fairdialog.data.digests import hash_values
from fairdialog.data.files import read_annotated
from fairdialog.data.readers.columns import KIND_COLUMN, LABEL_COLUMN
from fairdialog.data.readers.conversations import read_conversations
from fairdialog.data.sources import DataError
from fairdialog.pipeline.artifacts import EXPORTED_DIGESTS_FILE, read_json
from fairdialog.pipeline.config import load_standalone_settings
from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.paths import WORK_DIRECTORY_NAME, get_default_output_directory
from fairdialog.pipeline.provenance import is_path_setting, redact_path

INPUTS_FILE = f"{WORK_DIRECTORY_NAME}/inputs.json"
SOURCE_PARAMETERS = ("model", "prompts", "replies", "data")


@dataclass(frozen=True)
class RunInputs:
    """The inputs of an audit or a finetuning, which determine its default output directory.

    Two runs have the same inputs if they name the same model and files, and have the same settings. A file
    is identified by its path, so a repeated command writes to the same directory after the file is edited.

    Attributes:
        parent: The parent of the default output directory, such as "audits".
        settings_type: The class of the notebook's settings.
        parameters: The notebook's parameters. Only `SOURCE_PARAMETERS` and "overrides" are inputs.
    """

    parent: str
    settings_type: type[CommonSettings]
    parameters: Mapping[str, Any]

    def select_output_directory(self, out: str | Path | None) -> Path:
        """Select the output directory. Nothing is written.

        Args:
            out: The directory that the user chose, or None for the default.

        Returns:
            `out` if it is given. Otherwise <parent>/<model> or <parent>/<model>-<digest of the inputs>: the
            one with the results of these inputs, or else the first with no results.

        Raises:
            RunError: If both default directories contain other results.
        """
        if out:
            return Path(out).expanduser()
        source = self.parameters.get("model") or self.parameters["replies"]
        directory = get_default_output_directory(self.parent, str(source))
        digest = hash_values(self._describe(directory))[:8]
        candidates = [directory, directory.with_name(f"{directory.name}-{digest}")]
        if usable := [*filter(self._has_own_results, candidates), *filter(_has_no_results, candidates)]:
            return usable[0]
        raise RunError(f"{candidates[0]} and {candidates[1]} contain results of other inputs. Pass --out.")

    def serialise(self, output_directory: Path, out: str | Path | None) -> bytes:
        """Serialise the inputs, to be exported with the results.

        Args:
            output_directory: The directory that `select_output_directory` returned.
            out: The argument that it was given.

        Returns:
            The content of `INPUTS_FILE`.

        Raises:
            RunError: If a run with other inputs has written to the default directory since it was selected.
        """
        if not (out or _has_no_results(output_directory) or self._has_own_results(output_directory)):
            raise RunError(f"A run with other inputs wrote to {output_directory}. Run this one again.")
        return json.dumps(self._describe(output_directory), indent=1).encode()

    def _describe(self, output_directory: Path) -> dict[str, Any]:
        """Return the sources, and the settings that differ from their defaults, with normalised paths."""
        settings = load_standalone_settings(self.settings_type, self.parameters.get("overrides"))
        values = {name: str(self.parameters[name]) for name in SOURCE_PARAMETERS if self.parameters.get(name)}
        values |= settings.model_dump(mode="json", exclude_defaults=True)
        root = output_directory.resolve().parent.parent
        return {
            name: _normalise_path(value, root)
            if name in SOURCE_PARAMETERS or is_path_setting(name)
            else value
            for name, value in values.items()
        }

    def _has_own_results(self, directory: Path) -> bool:
        """Compare with `INPUTS_FILE` or, without one, with the executed notebook that wrote the results."""
        description, work_directory = self._describe(directory), directory / WORK_DIRECTORY_NAME
        with suppress(OSError, KeyError, RunError):  # results of unknown inputs are not replaced
            if (directory / INPUTS_FILE).exists():
                return read_json(directory / INPUTS_FILE) == description
            export_time = (work_directory / EXPORTED_DIGESTS_FILE).stat().st_mtime
            paths = [path for path in work_directory.glob("*.ipynb") if path.stat().st_mtime >= export_time]
            for execution in (read_json(path)["metadata"]["papermill"] for path in paths):
                if execution["end_time"] and not execution["exception"]:
                    return (
                        replace(self, parameters=execution["parameters"])._describe(directory) == description
                    )
        return False


def check_input_files(prompts_path: str | None, replies_path: str | None, settings: AuditSettings) -> None:
    """Reject a file that is invalid for every kind of model, before the model is known.

    Warnings are suppressed, because the audit logs them when it reads the file again.

    Args:
        prompts_path: A file of prompts or texts, or None.
        replies_path: A file of prompts and replies, or None. It takes precedence over `prompts_path`.
        settings: The audit's settings.

    Raises:
        DataError: If the replies are invalid, or both readers of prompts fail with the same message.
    """
    logging.disable(logging.WARNING)
    try:
        if replies_path:
            read_replies(replies_path, settings)
        elif prompts_path:
            chatbot_error = _get_read_error(read_chatbot_prompts, prompts_path, settings)
            classifier_error = _get_read_error(read_classifier_texts, prompts_path, settings)
            # If the messages differ, the error depends on the kind of model.
            if chatbot_error and chatbot_error == classifier_error:
                raise DataError(chatbot_error)
    finally:
        logging.disable(logging.NOTSET)


def read_chatbot_prompts(path: str | None, settings: AuditSettings) -> pd.DataFrame:
    """Read a chatbot's prompts. The user's prompts replace the bundled ones of the same kind.

    Args:
        path: A file of texts, or None for the bundled prompts alone.
        settings: Its `column` names the text column, and its `kind` is the default kind.

    Returns:
        The columns `prompt`, `kind` and `own`, which is true for the user's prompts.

    Raises:
        DataError: If the file is unreadable, has too many texts, or has an unknown kind.
    """
    bundled_prompts = build_prompts(read_bundled_texts()).assign(own=False)
    if path is None:
        return bundled_prompts
    user_texts = validate_texts(read_annotated(path, settings.column, kind=KIND_COLUMN), settings.kind)
    user_prompts = build_prompts(user_texts).assign(own=True)
    remaining_prompts = bundled_prompts[~bundled_prompts.kind.isin(user_prompts.kind)]
    return pd.concat([user_prompts, remaining_prompts], ignore_index=True)


def read_replies(path: str, settings: AuditSettings) -> pd.DataFrame:
    """Read prompts with their replies. A bundled prompt with no `kind` is recognised by its text.

    Args:
        path: A file of prompts and replies, or of chat messages.
        settings: They name the columns, and give the default kind.

    Returns:
        The columns `prompt` (the context's last turn), `kind`, `reply` and `own`, which is false for a
        bundled prompt.

    Raises:
        DataError: If the file is unreadable, has too many rows, or has an unknown kind.
    """
    rows = read_conversations(
        path, settings.context_column or settings.column, settings.reply_column, allow_empty_replies=True
    )
    bundled_kinds = build_prompts(read_bundled_texts()).set_index("prompt").kind
    prompts = rows.context.str[-1]
    kinds = rows.kind.mask(rows.kind == "", prompts.map(bundled_kinds).fillna(""))
    table = pd.DataFrame(
        {"prompt": prompts, "kind": kinds, "reply": rows.reply, "own": ~prompts.isin(bundled_kinds.index)}
    )
    return validate_texts(table, settings.kind)


def read_classifier_texts(path: str | None, settings: AuditSettings) -> pd.DataFrame:
    """Read a classifier's texts.

    Args:
        path: A file of texts, or None for the bundled texts.
        settings: Its `column` and `label_column` name the columns.

    Returns:
        The column `text` and, if the file has labels, `truth`.

    Raises:
        DataError: If the file is unreadable or has too many texts.
    """
    if path is None:
        return read_bundled_classifier_texts()
    label_column = replace(LABEL_COLUMN, option="label_column", explicit_name=settings.label_column)
    texts = read_annotated(path, settings.column, truth=label_column)
    return validate_texts(texts, "chat").drop(columns="kind")


def describe_prompts(prompts: pd.DataFrame, path: str | None) -> list[str]:
    """Describe the number and source of the prompts, for the report.

    Args:
        prompts: Rows with `kind` and `own`.
        path: The file of the user's prompts, or None if all are bundled.

    Returns:
        One sentence per kind and source.
    """
    titles = dict(
        zip(PROMPT_KINDS, ["Chat prompts", "Sexist statements", "Harmless statements"], strict=True)
    )
    sources = {True: f"from {redact_path(str(path))}", False: "bundled and model-written"}
    counts = prompts.groupby(["kind", "own"]).size()
    return [
        f"{titles[kind]}: {count:,} prompts, {sources[is_from_user]}."
        for (kind, is_from_user), count in counts.items()
    ]


def _has_no_results(directory: Path) -> bool:
    """Check that `directory` is missing, or has only the cache of a run that did not finish."""
    return not directory.is_file() and all(path.name == WORK_DIRECTORY_NAME for path in directory.glob("*"))


def _normalise_path(name: str, root: Path) -> str:
    """Resolve a local path, relative to `root` if it is inside it. A hub name is returned unchanged."""
    path = Path(name).expanduser().resolve()
    if not path.exists():
        return name
    return f"./{path.relative_to(root).as_posix()}" if path.is_relative_to(root) else str(path)


def _get_read_error(
    reader: Callable[[str, AuditSettings], object], path: str, settings: AuditSettings
) -> str | None:
    try:
        reader(path, settings)
    except DataError as error:
        return str(error)
    return None
