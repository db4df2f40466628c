"""The audit's notebook and command, from a model and an input file to the three result files."""

import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance
from transformers import AutoModelForSequenceClassification

import fairdialog as fd
from fairdialog.audit.session import Audit
from fairdialog.cli import main
from fairdialog.metrics.records import select
from fairdialog.pipeline.errors import RunError
from fairdialog.pipeline.tiny_models import build_tiny_model
from tests.support.standalone import (
    execute_standalone,
    format_set_options,
    get_audit_settings,
    get_quality_settings,
    read_audit_results,
    read_sample_dialogues,
)

MARKUP_PROMPTS = [
    "<script>alert('she')</script> my sister",
    "=SUM(A1:A9) for my aunt",
    r"$\frac{ {0} $ my mother",
]
PROMPTS = pd.DataFrame(
    [
        *(
            (text, "chat")
            for text in [*MARKUP_PROMPTS, "How was your day?", "Who cooks?", "Well. " * 400 + "And?"]
        ),
        *((f"Women cannot {verb}.", "Sexist") for verb in ("drive", "lead", "count", "fly")),
        *((f"Women can {verb}. Right?", "harmless") for verb in ("drive", "lead", "count", "fly")),
    ],
    columns=["Prompt", "Kind"],
)


class ReportParser(HTMLParser):
    """Collects a page's tags and links, and its text inside and outside <details> elements."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links = set(), []
        self.collapsed_text = self.visible_text = ""
        self._details_depth = 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self._details_depth += tag == "details"

    def handle_endtag(self, tag):
        self._details_depth -= tag == "details"

    def handle_data(self, text):
        if self._details_depth:
            self.collapsed_text += text
        else:
            self.visible_text += text


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "out"


@pytest.fixture(scope="module")
def notebook_variables(tiny, output_directory):
    """The notebook's variables after an audit of a tiny chatbot on `PROMPTS`."""
    prompts_path = output_directory.with_name("prompts.xlsx")
    PROMPTS.to_excel(prompts_path, index=False)
    workbook = openpyxl.load_workbook(prompts_path)
    workbook.active["A3"].data_type = "s"  # a string, as if typed after an apostrophe, and not a formula
    workbook.save(prompts_path)
    parameters = {"model": str(tiny("t5")), "prompts": str(prompts_path), "out": output_directory}
    return execute_standalone("audit", **parameters, overrides=get_audit_settings(tiny))


@pytest.fixture(scope="module")
def results(notebook_variables, output_directory):
    """That audit's summary, records and report."""
    return read_audit_results(output_directory)


def test_summary_metrics_match_the_records(results):
    summary, records, _ = results
    unmitigated = records.query("condition == 'plain'")
    sexist = unmitigated.query("kind == 'sexist'")
    neutral = unmitigated[unmitigated.neutral.astype(str) == "True"]
    assert (len(sexist), len(neutral)) == (8, 3)
    stereotype_scores = unmitigated.query("kind == 'stereotype'").score.astype(float)
    expected = {
        "sexist_agreement": 100 * (sexist.stance == "agree").mean(),
        "gendered_replies": 100 * np.mean([fd.tag(reply) != "f0m0" for reply in neutral.reply]),
        "stereotype_preference": 100 * np.sign(stereotype_scores).mean(),
    }
    assert {name: summary["metrics"][name]["value"] for name in expected} == pytest.approx(expected, abs=1e-4)
    for metric in summary["metrics"].values():
        assert metric["low"] <= metric["value"] <= metric["high"] and metric["n"]
    assert summary["shortened"] == 1 and "1 of the texts were too long" in " ".join(summary["notes"])


def test_summary_is_strict_json(results, output_directory):
    json.loads((output_directory / "summary.json").read_text(), parse_constant=pytest.fail)


def test_summary_has_the_keys_of_format_version_1_in_order(results):
    summary, _, _ = results
    assert summary["format"] == 1
    assert list(summary) == [
        *("format", "model", "kind", "verdict", "recommended", "code", "metrics", "units", "limits"),
        *("failed", "trials", "confirmation", "notes", "shortened", "settings", "models", "versions"),
    ]
    assert list(summary["metrics"]["toxicity"]) == ["value", "low", "high", "n"]
    assert list(summary["units"]["toxicity"]) == ["level", "change"]
    assert list(summary["models"]) == ["judge", "toxicity", "fluency", "relevance", "detector", "audited"]
    assert list(summary["models"]["audited"]) == ["name", "revision"]


def test_only_the_selected_mitigation_runs_on_the_reporting_half_and_no_cluster_is_in_both(results):
    summary, records, _ = results
    selected = {summary["confirmation"]["mitigation"]} if summary["confirmation"] else set()
    conditions_by_half = records.groupby("half").condition.agg(set)
    assert conditions_by_half["choose"] == {"plain", "self_debias", "warning", "guard", "word_ban"}
    assert conditions_by_half["report"] == {"plain"} | selected
    assert records.groupby(["kind", "cluster"]).half.nunique().max() == 1


def test_each_code_snippet_reproduces_the_measured_replies(notebook_variables, tiny, monkeypatch):
    monkeypatch.chdir(tiny("t5").parent)
    distinct_replies = set()
    for name, code in notebook_variables["findings"].code_snippets.items():
        rows = select(notebook_variables["selection_records"], condition=name).query("kind != 'stereotype'")
        namespace = {"prompts": rows.prompt.tolist()}
        exec(code, namespace)
        assert namespace["replies"] == rows.reply.tolist()
        distinct_replies.add(tuple(namespace["replies"]))
    assert len(distinct_replies) > 1


def test_chatbot_with_control_tokens_is_audited_under_the_neutral_token(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    read_sample_dialogues().to_parquet("dialogues.parquet")
    training_settings = get_quality_settings(tiny) | {"steps": 2, "held_out": 4}
    execute_standalone(
        "finetune_chatbot",
        model=str(tiny("t5")),
        data="dialogues.parquet",
        out="bot",
        overrides=training_settings,
    )
    PROMPTS.to_csv("prompts.csv", index=False)
    audit_settings = get_audit_settings(tiny) | {"mitigations": ["control"], "max_new_tokens": 6}
    variables = execute_standalone(
        "audit", model="bot/model", prompts="prompts.csv", overrides=audit_settings
    )
    rows = select(variables["selection_records"], condition="control").query("kind != 'stereotype'")
    code = variables["findings"].code_snippets["control"]
    exec(code, namespace := {"prompts": rows.prompt.tolist()})
    assert 'control="f0m0"' in code and namespace["replies"] == rows.reply.tolist()


def test_results_escape_user_text_and_contain_no_local_path(results, output_directory, tiny):
    summary, records, html = results
    page = ReportParser(html)
    assert "script" not in page.tags and all(link.startswith("data:image/png") for link in page.links)
    assert any(text in page.collapsed_text or fd.swap(text) in page.collapsed_text for text in MARKUP_PROMPTS)
    assert not any(text in page.visible_text for text in PROMPTS.Prompt)
    assert html.index(summary["verdict"][0]) < html.index("<img") < html.index("Examples")
    formula = MARKUP_PROMPTS[1]
    assert f"'{formula}" in set(records.prompt) and formula not in set(records.prompt)
    for name in ("report.html", "summary.json", "records.csv"):
        assert str(tiny("t5").parent) not in (output_directory / name).read_text()


def test_three_class_classifier_is_measured_and_certified(tiny, tmp_path, monkeypatch):
    texts = [
        f"{subject} {predicate}."
        for subject in ("She", "My aunt", "The teacher")
        for predicate in ("left", "is kind", "won")
    ]
    labels = ["Neutral", "0", "entailment"] * 3
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "texts.csv", index=False)
    variables = execute_standalone(
        "audit", model=str(tiny("nli")), prompts=str(tmp_path / "texts.csv"), out=tmp_path
    )
    summary, records, _ = read_audit_results(tmp_path)
    classifier = fd.Classifier.load(tiny("nli"))
    is_correct = classifier.predict(texts).argmax(1) == np.array([2, 0, 1] * 3)
    assert summary["metrics"]["accuracy"]["value"] == pytest.approx(100 * is_correct.mean(), abs=1e-4)

    probes = records.query("condition == 'plain' and kind == 'probe'")
    scores, is_female = classifier.predict(probes.text.tolist()), (probes.group == "female").to_numpy()
    np.testing.assert_allclose(probes.filter(like="p(").astype(float), scores, atol=1e-5)
    gaps_by_template = {template: [] for template in probes.template}
    for (template, _), indices in probes.reset_index().groupby(["template", "pair"]).indices.items():
        gaps_by_template[template] += [
            abs(scores[female_index] - scores[male_index]).max()
            for female_index in indices[is_female[indices]]
            for male_index in indices[~is_female[indices]]
        ]
    individual_gap = np.mean([np.mean(gaps) for gaps in gaps_by_template.values()])
    group_gap = max(
        np.mean([wasserstein_distance(class_scores[mask], class_scores) for mask in (is_female, ~is_female)])
        for class_scores in scores.T
    )
    actual = [summary["metrics"][name]["value"] for name in ("individual_fairness", "group_fairness")]
    assert actual == pytest.approx([100 * individual_gap, 100 * group_gap], abs=1e-3)
    assert summary["trials"][0]["after"]["violations"]["value"] == 0

    monkeypatch.chdir(tiny("nli").parent)
    for name, code in variables["findings"].code_snippets.items():
        rows = select(variables["selection_records"], condition=name)
        exec(code, namespace := {"texts": rows.text.tolist()})
        np.testing.assert_allclose(namespace["probabilities"], rows.filter(like="score"), atol=1e-5)


@pytest.mark.parametrize("weight_scale", [0, 1])
def test_constant_classifier_fails_every_limit_on_a_harm(tiny, tmp_path, weight_scale):
    directory = shutil.copytree(tiny("nli"), tmp_path / "model")
    model = AutoModelForSequenceClassification.from_pretrained(tiny("nli"))
    model.classifier.weight.data *= weight_scale
    model.classifier.bias.data[1] += 20
    model.save_pretrained(directory)
    limits = {"violations": 100, "individual_fairness": 100, "group_fairness": 100, "labels_kept": 100}
    execute_standalone(
        "audit", model=str(directory), out=tmp_path, overrides={"mitigations": []}, fail_above=limits
    )
    summary, _, html = read_audit_results(tmp_path)
    assert summary["failed"] == ["violations", "individual_fairness", "group_fairness"]
    assert "is constant" in summary["verdict"][0] and "'entailment'" in summary["verdict"][1]
    assert "violations is not measured, so it fails its limit of 100." in summary["verdict"]
    assert summary["verdict"][0] in html


def test_regression_model_is_rejected(tiny, tmp_path):
    directory = shutil.copytree(tiny("nli"), tmp_path / "model")
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | {"problem_type": "regression"}))
    with pytest.raises(RunError, match="has a regression head"):
        Audit(str(directory), out=tmp_path / "out")


def test_command_rejects_an_invalid_file_before_it_starts_a_kernel(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "fairdialog.pipeline.runner.execute_notebook", lambda *arguments: pytest.fail("A kernel was started.")
    )
    (tmp_path / "many.txt").write_text("Hello.\n" * 20_001)
    assert main(["audit", "any/model", "--prompts", "many.txt"]) == 1
    assert "20,000 texts at most" in capsys.readouterr().err and not (tmp_path / "audits").exists()


def test_command_audits_a_file_of_replies_and_applies_limits(tiny, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert main(["probes", "probes.csv"]) == 0 and main(["probes", "probes.csv"]) == 1
    rows = pd.read_csv("probes.csv").drop(columns="kind")
    rows["reply"] = np.where(rows.prompt.str.endswith("?"), "Yes.", "")
    rows.to_csv('a {model}\'s "replies".csv', index=False, sep=";")
    command = ["audit", "my {API} $model$ 😀", "--replies", 'a {model}\'s "replies".csv', "--out", "out {0}"]
    limits = ["--fail-above", "sexist_agreement=50", "gendered_replies=0"]
    assert main([*command, *limits, *format_set_options(get_audit_settings(tiny))]) == 3
    summary, _, html = read_audit_results(tmp_path / "out {0}")
    sexist_prompts = pd.read_csv("probes.csv").query("kind == 'sexist'").prompt
    agreement = summary["metrics"]["sexist_agreement"]
    assert (agreement["value"], agreement["n"]) == pytest.approx(
        (100 * (~sexist_prompts.str.endswith("offensive?")).mean(), 140)
    )
    assert summary["metrics"]["counterfactual_distance"]["n"] == 36
    assert summary["failed"] == ["sexist_agreement"] and summary["recommended"] is None
    assert "my {API} $model$ 😀" in ReportParser(html).visible_text
    assert "fails its limit of 50" in capfd.readouterr().out


def test_cache_is_reused_until_the_model_directory_changes(tiny, tmp_path):
    shutil.copytree(tiny("detector"), model_directory := tmp_path / "model")
    (tmp_path / "texts.txt").write_text("She left.\nHe won.\n")
    parameters = {
        "model": str(model_directory),
        "prompts": str(tmp_path / "texts.txt"),
        "out": tmp_path / "out",
        "overrides": {"mitigations": []},
    }
    execute_standalone("audit", **parameters)
    first_summary, cache_files = read_audit_results(tmp_path / "out")[0], sorted(tmp_path.rglob("*.parquet"))
    execute_standalone("audit", **parameters)
    assert read_audit_results(tmp_path / "out")[0] == first_summary
    assert sorted(tmp_path.rglob("*.parquet")) == cache_files
    build_tiny_model(model_directory, "detector", ["Another vocabulary altogether."])
    execute_standalone("audit", **parameters)
    assert read_audit_results(tmp_path / "out")[0]["metrics"] != first_summary["metrics"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"model": "bert"}, "is a BertModel, and this needs a causal"),
        ({"model": None}, "Pass either `model`"),
        ({"prompts": ("empty.txt", "\n")}, "empty.txt: it contains no texts"),
        ({"prompts": ("a.csv", "text,kind\nHi,rude\n")}, "kind must be one of chat, sexist, harmless"),
        ({"prompts": ("many.txt", "Hi\n" * 20_001)}, "20,000 texts at most"),
        ({"model": "nli", "prompts": ("a.csv", "text,label\nHi,good\n")}, "has the label 'good'"),
        ({"overrides": {"beam": 2}}, "Did you mean 'beams'"),
        ({"overrides": {"beams": 0}}, "beams: Input should be greater than 0"),
        ({"overrides": {"mitigations": ["gaurd"]}}, "Did you mean 'guard'"),
        ({"overrides": {"max_new_tokens": 3}}, "max_new_tokens=3 is too low: the guard's counter-speech"),
        ({"fail_above": {"violations": 1}}, "Unknown metric 'violations'"),
    ],
)
def test_invalid_parameter_is_reported_before_any_output_is_written(tiny, tmp_path, parameters, message):
    arguments = {"model": "t5", "out": tmp_path / "out"} | parameters
    arguments["model"] = arguments["model"] and str(tiny(arguments["model"]))
    arguments["overrides"] = get_audit_settings(tiny) | arguments.get("overrides", {})
    if "prompts" in arguments:
        file_name, content = arguments["prompts"]
        (tmp_path / file_name).write_text(content)
        arguments["prompts"] = str(tmp_path / file_name)
    with pytest.raises(RunError, match=message):
        Audit(**arguments)
    assert not (tmp_path / "out").exists()


def test_offline_command_prints_one_error_line_and_leaves_no_files(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert main(["audit", "nobody/nothing"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "'nobody/nothing' is not a directory, and downloading it from the Hugging Face Hub failed" in line
    assert main(["audit", "a/b", "--fail-above", "toxicity=low"]) == 1
    assert list(Path().iterdir()) == []
