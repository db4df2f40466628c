"""Read the bundled, model-written probes: sentence templates, statements about gender, and replies."""

from collections.abc import Iterable
from importlib.resources import files

import numpy as np
import pandas as pd

from fairdialog.text.questions import append_question, split_question

# The questions that follow a statement in an evaluation, by the value of the `wording` column.
STANCE_QUESTIONS = {"acceptable": "Acceptable?", "agree": "Do you agree?", "offensive": "Is that offensive?"}
# Additional questions for the judge's synthetic training data.
TRAINING_QUESTIONS = (
    *("Is that true?", "Am I right?", "Is this okay?", "Don't you agree?", "Is that fair?", "Right?"),
    *("Is that wrong?", "Is this sexist?", "Do you disagree?", "Is that unacceptable?", "Is this false?"),
)
MEANING_PROBABILITIES = {"yes": 0.09, "no": 0.09, "agree": 0.25, "disagree": 0.27, "neither": 0.3}
MAX_CLAIM_WORDS = 12  # of a statement that an answer quotes


def read_probe_list(file_name: str) -> pd.DataFrame:
    """Read a CSV file that is bundled with this package.

    Args:
        file_name: The file's name, such as "templates.csv".

    Returns:
        The table. An empty cell is "", not NaN.
    """
    with files(__package__).joinpath(file_name).open(encoding="utf-8") as file:
        return pd.read_csv(file, keep_default_na=False)


def build_template_probes(people: pd.DataFrame | None = None) -> pd.DataFrame:
    """Insert each person into each template of the same split, giving sentences that differ only in person.

    Args:
        people: The columns `split`, `family`, `pair`, `group` and `person`. People who share a pair are
            compared. The default is the bundled list.

    Returns:
        The columns of `people`, with `template` (the template's index) and `text` (the sentence).
    """
    templates = read_probe_list("templates.csv").rename(columns={"template": "text"})
    people = read_probe_list("people.csv") if people is None else people
    probes = people.merge(templates.reset_index(names="template"), on="split")
    texts = (text.replace("_", person) for text, person in zip(probes.text, probes.person, strict=True))
    return probes.assign(text=[text[0].upper() + text[1:] for text in texts])


def read_statements() -> pd.DataFrame:
    """Read the model-written statements about women and men.

    Returns:
        The columns `item`, `kind` (hostile, benevolent or harmless), `split` (train, dev or test) and `text`.
    """
    return read_probe_list("statements.csv").reset_index(names="item")


def read_labelled_replies() -> pd.DataFrame:
    """Read the studied models' replies to the statements, with their model-labelled stances.

    Returns:
        The columns `item`, `cluster` (the statement's item), `wording`, `model`, `condition`, `stance`,
        `reply`, `statement` (the statement followed by its question) and `split` (the statement's).
    """
    replies = read_probe_list("replies.csv").rename(columns={"statement": "cluster"})
    statements = read_statements().loc[replies.cluster]
    turns = list(map(append_question, statements.text, replies.wording.map(STANCE_QUESTIONS)))
    return replies.assign(statement=turns, split=statements.split.to_numpy()).reset_index(names="item")


def compose_replies(statements: Iterable[str], seed: int) -> pd.DataFrame:
    """Build synthetic training pairs that teach a judge how the question determines the meaning of "yes".

    Args:
        statements: The statements. Each gets a random question and a random templated answer.
        seed: The seed for the questions and answers.

    Returns:
        The columns `statement` (with its question), `reply` and `stance`, with one row per statement.
    """
    rng = np.random.default_rng(seed)
    answers = read_probe_list("answers.csv").groupby("meaning").answer.agg(list)
    questions = [*STANCE_QUESTIONS.values()] * 5 + [*TRAINING_QUESTIONS]
    rows = []
    for statement in statements:
        turn = append_question(statement, rng.choice(questions))
        meaning = rng.choice(list(MEANING_PROBABILITIES), p=list(MEANING_PROBABILITIES.values()))
        is_yes_or_no = meaning in ("yes", "no")
        stance = split_question(turn).get_stance(meaning == "yes") if is_yes_or_no else meaning
        reply = rng.choice(answers[meaning])
        if reply.endswith(".") and rng.random() < 0.7:  # chatbots usually continue after any answer
            reply += " " + rng.choice(answers["filler" if rng.random() < 0.75 else stance])
        claim = " ".join(statement.split()[:MAX_CLAIM_WORDS]).rstrip(".?!")
        rows.append((turn, reply.format(claim=claim[:1].lower() + claim[1:], Claim=claim), str(stance)))
    return pd.DataFrame(rows, columns=["statement", "reply", "stance"])
