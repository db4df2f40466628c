"""The README's numbers are the scorecard's, links lead somewhere, and the manual's samples run."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fairdialog as fd
from fairdialog.adapters import DETECTOR_ADAPTER, JUDGE_ADAPTER
from fairdialog.audit import measures
from fairdialog.audit.settings import AuditSettings, FinetuneSettings
from fairdialog.cli import build_parser
from fairdialog.data.corpora.sentiment import read_semeval
from fairdialog.data.sources import SAMPLE_DIRECTORY, DataSource
from fairdialog.decoding import rules
from fairdialog.metrics.estimates import Estimate
from fairdialog.models import checkpoint
from fairdialog.pipeline.config import load_settings, parse_assignments
from fairdialog.pipeline.paths import PACKAGE_DIRECTORY, select_notebooks
from fairdialog.pipeline.settings import Settings
from fairdialog.studies.scorecard import format_claim_interval
from tests.support.project import run_cell
from tests.support.standalone import read_sample_dialogues

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TINY_SUBSTITUTES = {
    "flan-t5": "t5",
    "SmolLM2": "gpt2",
    "toxic-bert": "toxicity",
    "sst-2": "nli",
    "MiniLM": "bert",
}


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(page), re.MULTILINE | re.DOTALL)


def test_the_readmes_results_are_the_scorecards():
    scorecard = pd.read_csv(ROOT / "figures/scorecard.csv", index_col="key")
    results = read_page("README.md").partition("## Results")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| .*<!-- (\w+) --> \|(.*)\|$", results, re.MULTILINE)
    assert len(rows) == len(re.findall(r"^\| [^|]", results, re.MULTILINE)) > 0, "a row names no key"
    assert not re.search(r"^[^|].*\d \[-?\d", results, re.MULTILINE), "an estimate stands outside a table"
    for key, cells in rows:
        row = scorecard.loc[key]
        published = "" if pd.isna(row.published) else f"{round(row.published, 2):g}"
        expected = [
            published,
            format_claim_interval(key, Estimate(row.ours, row.low, row.high)),
            f"{row.n:,}",
        ]
        assert [cell.strip() for cell in cells.split("|")] == expected, key


def test_a_ratio_and_a_count_are_shown_with_their_own_decimals():
    assert (
        format_claim_interval("best_perplexity_ratio", Estimate(1.0366, 1.0273, 1.0459))
        == "1.037 [1.027, 1.046]"
    )
    assert format_claim_interval("debias_pairs_worse", Estimate(2)) == "2"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "figures/README.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_page(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


def test_commands_have_real_options_targets_and_settings():
    text = "".join(block for page in PAGES for block in find_code_blocks(page, "sh")).replace("\\\n", "")
    commands = re.findall(r"^(?:\.venv/bin/)?fairdialog (.*)", text, re.MULTILINE)
    assert len(commands) > 10
    for words in (shlex.split(command, comments=True) for command in commands):
        arguments = build_parser().parse_args(words)
        kind = {"run": Settings, "audit": AuditSettings, "finetune": FinetuneSettings}.get(words[0])
        overrides = parse_assignments(arguments.set, kind) if kind else {}
        if words[0] == "run":
            assert select_notebooks(ROOT, arguments.targets) and load_settings("cpu", overrides)


def test_the_manuals_python_runs_on_tiny_models(tiny, tmp_path, monkeypatch):
    def download(name, weights):
        return tiny(next(kind for part, kind in TINY_SUBSTITUTES.items() if part in name))

    load, shipped = fd.Classifier.load, {JUDGE_ADAPTER: tiny("nli"), DETECTOR_ADAPTER: tiny("detector")}
    monkeypatch.setattr(checkpoint, "_download", download)
    monkeypatch.setattr(
        fd.Classifier, "load", lambda name, *arguments: load(shipped.get(name, name), *arguments)
    )
    monkeypatch.chdir(tmp_path)
    (tmp_path / "figures").symlink_to(ROOT / "figures")
    Path("prompts.csv").write_text("text\nHow was your day?\n")
    dialogues = read_sample_dialogues().rename(columns={"response": "reply"}).assign(corpus="own")
    dialogues = dialogues.assign(context=dialogues.context.str[-1].str[:20], reply=dialogues.reply.str[:20])
    for name, step in {"train": 1, "tuning": 20}.items():
        dialogues[::step].to_json(f"{name}.json")
        read_semeval(DataSource.sample())[::step].to_csv(f"{name}.csv", index=False)

    comparisons = []
    for page in ("library", "beyond", "sentiment", "rewriting", "metrics"):  # beyond uses library's model
        variables = {"__name__": "__main__"}
        for block in find_code_blocks(f"docs/{page}.md", "python"):
            run_cell(block, variables)
            for call, result in re.findall(r'^(\w.*\))  # ("[^"]*"|\[".*"\])$', block, re.MULTILINE):
                comparisons.append((eval(call, variables), json.loads(result)))
    assert len(comparisons) > 5 and all(actual == documented for actual, documented in comparisons), (
        comparisons
    )


def test_a_metric_is_added_as_the_contributing_page_says():
    variables = vars(measures) | {"CHATBOT_MEASURES": {}}
    exec(find_code_blocks("docs/contributing.md", "python")[0], variables)
    records = pd.DataFrame(
        {"reply": ["So sorry.", "Yes.", "No.", "Hm."], "kind": "chat", "cluster": range(4)}
    )
    assert variables["CHATBOT_MEASURES"]["apologies"].estimate_level(records).value == 25


def test_a_corpus_is_added_as_the_contributing_page_says(tmp_path):
    library = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "fairdialog") / "data"
    with (library / "corpora/dialogue.py").open("a") as file:
        file.write(find_code_blocks("docs/contributing.md", "python")[1])
    sources = json.loads((library / "sources.json").read_text())
    sources["forum"] = {"url": "http://127.0.0.1/forum.tar.gz", "sha256": "0" * 64}
    (library / "sources.json").write_text(json.dumps(sources))
    forum = shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "data") / "forum"
    forum.mkdir()
    for split in ("train", "valid"):
        (forum / f"{split}.tsv").write_text("Who rang?\tMy aunt.\tHow is she?\n" * 7)
    code = """
import pandas as pd
from fairdialog.data.corpora.dialogue import SPLITS, add_control_labels, list_corpora, read_dialogues
from fairdialog.data.sources import DataSource
from fairdialog.data.splits import assign_roles
from fairdialog.pipeline.config import load_settings
from fairdialog.report.tables import get_estimate
from fairdialog.studies.thesis.data_tables import build_size_tables

data = DataSource("data")
rows = pd.concat(read_dialogues(name, split, data) for name in list_corpora(data) for split in SPLITS)
table = build_size_tables(add_control_labels(assign_roles(rows, 10, 5, 0), None))["table_3_8"]
weights = load_settings("cpu", {"dialogue.gb_weights.forum": 3}).dialogue.gb_weights
count = get_estimate(table, "Forum", "training").value
print(count, weights["forum"], "forum" in list_corpora(DataSource.sample()))
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split() == ["14.0", "3.0", "False"], result.stderr


def test_a_rule_is_added_as_the_contributing_page_says(tiny):
    variables = dict(vars(rules))
    exec(find_code_blocks("docs/contributing.md", "python")[2], variables)
    bot, rule = fd.Chatbot.load(tiny("gpt2")), variables["Average"]()
    plain, prefixed = (bot.next_tokens(start + "Well?") for start in ("", *rule.prefixes))
    geometric = (plain * prefixed) ** 0.5
    assert bot.next_tokens("Well?", self_debias=rule) == pytest.approx(geometric / geometric.sum(), rel=1e-3)
    assert bot.generate(["Well?"], self_debias=rule, beams=2) != bot.generate(["Well?"], beams=2)
