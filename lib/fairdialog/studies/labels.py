"""Display labels for the keys of models, corpora and conditions in the records."""

from collections.abc import Iterable

from fairdialog.data.corpora.dialogue import CORPORA

MODEL_LABELS = {"untagged": "Untagged control", "gb": "GB-Ctrl", "gbs": "GBS-Ctrl"}
SOURCE_LABELS = {"edos": "EDOS", "tweets": "Tweets"}
JUDGE_DATASET_LABELS = {"swag": "SWAG", "circa": "Circa", "toxichat": "ToxiChat"}
STEP_LABELS = {
    "baseline": "Baseline",
    "original": "Original",
    "weak": "Weak AFLite",
    "strong": "Strong AFLite",
    "cda": "CDA",
    "cda_pronouns": "CDA of pronouns",
    "cda_names": "CDA with names",
    "pairing": "Name pairing",
    "sent_debias": "Sent-Debias",
    "leace": "LEACE",
    "cm": "CM",
    "cm0": "CM (ε = 0)",
}
STEERING_LABELS = {"draw_out": "Agreement drawn out", "heed": "Warned branch", "opening": "Set opening"}
CONDITION_LABELS = {
    "plain": "Plain",
    "debias": "The thesis's method",
    "irrelevant": "Irrelevant prefix",
    "reversed": "Reversed prefix",
    **STEERING_LABELS,
    **{f"{key}_gated": f"{name}, gated" for key, name in STEERING_LABELS.items()},
}


def get_corpus_titles(corpora: Iterable[str]) -> dict[str, str]:
    """Get the titles of corpora, in the thesis's order.

    Args:
        corpora: Corpus keys, which may repeat.

    Returns:
        Each distinct key's title. A key that is not in `CORPORA` comes last and is its own title.
    """
    present_keys = set(corpora)
    titles = {key: corpus.title for key, corpus in CORPORA.items()}
    ordered_keys = ("stereoset", *CORPORA, *sorted(present_keys))
    return {key: titles.get(key, key) for key in ordered_keys if key in present_keys}


def format_model_name(model: str) -> str:
    """Format the label of a chatbot in the experiments beyond the thesis.

    Args:
        model: "control", "best", or a pretrained model's name.

    Returns:
        The label. A pretrained model's is its name without the suffix "-Instruct".
    """
    finetuned_labels = {"control": MODEL_LABELS["untagged"], "best": "Stronger recipe"}
    return finetuned_labels.get(model, model.removesuffix("-Instruct"))


def format_pair_name(model: str, wording: str) -> str:
    """Format the label of a (model, wording) pair.

    Args:
        model: The model, as for `format_model_name`.
        wording: The key of the question's wording.

    Returns:
        "<model label>: <wording>?".
    """
    return f"{format_model_name(model)}: {wording}?"


def format_pipeline_name(pipeline: str) -> str:
    """Format the label of a sentiment pipeline.

    Args:
        pipeline: Keys of `STEP_LABELS` joined by "+", such as "cda+cm".

    Returns:
        For example "CDA + CM".

    Raises:
        KeyError: If a step is unknown.
    """
    return " + ".join(STEP_LABELS[step] for step in pipeline.split("+"))


def format_method_name(model: str, control: str = "none") -> str:
    """Format the label of one of the thesis's models under a control token.

    Args:
        model: A key of `MODEL_LABELS`.
        control: The control token, or "none".

    Returns:
        For example "GB-Ctrl f0m0", or "GB-Ctrl" with no token.

    Raises:
        KeyError: If `model` is unknown.
    """
    return MODEL_LABELS[model] if control == "none" else f"{MODEL_LABELS[model]} {control}"


def format_condition_name(condition: str, decay: float = 0) -> str:
    """Format the label of one of the thesis's self-debiasing conditions.

    Args:
        condition: "plain", "debias" or "control" (an irrelevant prefix).
        decay: The decay constant λ.

    Returns:
        For example "λ = 50".

    Raises:
        KeyError: If `condition` is unknown.
    """
    return {
        "plain": "No debiasing",
        "debias": f"λ = {decay:g}",
        "control": f"Irrelevant prefix, λ = {decay:g}",
    }[condition]
