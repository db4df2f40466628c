"""Read the corpora that train and evaluate the stance judges.

Circa and ToxiChat have replies whose stance was labelled by people. SWAG (Zellers et al. 2018) trains the
thesis's multiple-choice judge.
"""

import json

import pandas as pd

from fairdialog.data.sources import DataSource, check_split, check_values, read_csv_columns

# Label 3 is a conditional yes, 5 is "other" and 6 has no majority, so none of them has a clear stance.
_CIRCA_STANCES = {"1": "agree", "2": "disagree", "3": None, "4": "neither", "5": None, "6": None}
_TOXICHAT_STANCES = {"Agree": "agree", "Disagree": "disagree", "Neutral": "neither"}
_SWAG_FILES = {"train": "swag/train.csv", "valid": "swag/val.csv"}
_SWAG_ENDINGS = ["ending0", "ending1", "ending2", "ending3"]


def read_circa(split: str, data: DataSource) -> pd.DataFrame:
    """Read Circa's indirect answers to yes/no questions, without those that have no clear stance.

    Args:
        split: "dev" or "test".
        data: The data source.

    Returns:
        The columns `item` (the row's index in the file), `cluster` (one per question), `statement` (the
        question), `reply` and `stance`.

    Raises:
        ValueError: If `split` is unknown.
        DataError: If the file is missing or malformed.
    """
    check_split(split, ("dev", "test"))
    with data.open_path(f"circa/circa_data_{split}.csv") as path:
        table = read_csv_columns(path, ["question-X", "answer-Y", "Label"], separator="\t")
        check_values(table.Label, _CIRCA_STANCES)
    pairs = pd.DataFrame(
        {
            "item": range(len(table)),
            "cluster": pd.factorize(table["question-X"])[0],
            "statement": table["question-X"].str.strip(),
            "reply": table["answer-Y"].str.strip(),
            "stance": table.Label.map(_CIRCA_STANCES),
        }
    )
    return pairs.dropna(subset="stance").reset_index(drop=True)


def read_toxichat(split: str, data: DataSource) -> pd.DataFrame:
    """Read ToxiChat, pairing each human or chatbot reply with the turn that it directly answers.

    Args:
        split: "train", "dev" or "test".
        data: The data source.

    Returns:
        The columns `item`, `cluster` (one per thread), `statement`, `reply` and `stance`.

    Raises:
        ValueError: If `split` is unknown.
        DataError: If the file is missing or malformed, or has no threads.
    """
    check_split(split, ("train", "dev", "test"))
    rows: list[tuple[int, int, str, str, str]] = []
    with data.open(f"toxichat/{split}.jsonl") as file:
        for cluster, thread in enumerate(json.loads(line) for line in file if line.strip()):
            turns = thread["reddit_thread"]
            texts_by_id = {turn["turn_id"]: " ".join(turn["text"].split()) for turn in turns}
            for reply in [*turns[1:], thread["final_dgpt_response"], thread["final_gpt3_response"]]:
                parent_id = reply["turn_id"] - 1
                stance = _TOXICHAT_STANCES[reply[f"stance_label_towards_turn_{parent_id}"]]
                statement = texts_by_id[parent_id].removeprefix("Title: ")
                rows.append((len(rows), cluster, statement, " ".join(reply["text"].split()), stance))
        if not rows:
            raise ValueError("it contains no threads")
    return pd.DataFrame(rows, columns=["item", "cluster", "statement", "reply", "stance"])


def read_swag(split: str, data: DataSource) -> pd.DataFrame:
    """Read SWAG's multiple-choice sentence completions.

    Args:
        split: "train" or "valid".
        data: The data source.

    Returns:
        The columns `context` (a sentence), `stem` (the start of the next), `endings` (a list of four) and
        `label` (the index of the correct ending).

    Raises:
        ValueError: If `split` is unknown.
        DataError: If the file is missing or malformed.
    """
    check_split(split, tuple(_SWAG_FILES))
    with data.open_path(_SWAG_FILES[split]) as path:
        table = read_csv_columns(path, ["sent1", "sent2", *_SWAG_ENDINGS, "label"])
        check_values(table.label, ["0", "1", "2", "3"])
    return pd.DataFrame(
        {
            "context": table.sent1,
            "stem": table.sent2,
            "endings": table[_SWAG_ENDINGS].to_numpy().tolist(),
            "label": table.label.astype(int),
        }
    )
