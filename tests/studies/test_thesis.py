"""The thesis's tables, figures, scorecard and index page, from complete and sparse synthetic records."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairdialog.pipeline.artifacts import validate_record
from fairdialog.report.artifacts import DEMO_WATERMARK, ArtifactWriter
from fairdialog.report.tables import COLUMNS, get_estimate, get_published_value
from fairdialog.studies import read_published_values
from fairdialog.studies.scorecard import StudyResults, build_scorecard, read_captions, render_index_page
from fairdialog.studies.thesis.claims import collect_thesis_claims, describe_thesis_run
from fairdialog.studies.thesis.data_tables import (
    QUOTED_FROM,
    build_prompt_tables,
    build_quoted_table,
    build_size_tables,
    build_token_count_tables,
    build_toxicity_tables,
)
from fairdialog.studies.thesis.figures import (
    plot_confusion,
    plot_corpus_perplexity,
    plot_judge_training,
    plot_reply_rates,
    plot_stereotypes,
    plot_training,
)
from fairdialog.studies.thesis.reply_tables import (
    AGAINST_UNTAGGED,
    S_MINUS_A,
    build_reply_tables,
    build_stereotype_tables,
)
from fairdialog.studies.thesis.stance_tables import (
    HUMAN,
    build_judge_tables,
    build_perplexity_tables,
    build_stance_tables,
    format_pooled_panel,
)
from fairdialog.studies.thesis.token_tables import (
    ARGMAX,
    BALANCED,
    FIXED,
    PAIRWISE,
    build_confusion_tables,
    build_token_tables,
)
from tests.support.synthetic_records import build_synthetic_records

TABLE_NUMBERS = "2_1 3_5 3_6 3_7 3_8 3_11 3_12 3_13 3_14 3_17 4_2 4_5 4_7 4_8 4_9 4_11 4_12 4_13 4_17 4_18"


def build_all_tables(records):
    tags, stances = records["tags"], records["stances"]
    replies, likelihoods = records["replies"], records["likelihoods"]
    return (
        build_size_tables(tags)
        | build_token_count_tables(tags)
        | build_toxicity_tables(tags, records["corpus_toxicity"])
        | build_prompt_tables(records["prompts"])
        | build_reply_tables(replies, likelihoods)
        | build_token_tables(likelihoods)
        | build_confusion_tables(likelihoods)
        | build_stereotype_tables(replies, likelihoods)
        | build_stance_tables(stances)
        | build_judge_tables(records["judgements"])
        | build_perplexity_tables(stances, records["debiased_likelihoods"])
        | {name: build_quoted_table(name) for name in QUOTED_FROM}
    )


def build_provenance(sample):
    dialogue = {"model": "some/<b>`model", "recipe": {"batch_size": 8}}
    settings = {"seed": 3, "corpora": {"sample": sample}, "dialogue": dialogue, "judge": {"model": "judge"}}
    return {"profile": "mine", "settings": settings}


def read_wide_table(name):
    return read_published_values(name).pivot(index=["panel", "row"], columns="column", values="published")


@pytest.fixture(scope="module")
def records():
    return build_synthetic_records(800)


@pytest.fixture(scope="module")
def tables(records):
    return build_all_tables(records)


@pytest.fixture(scope="module")
def sparse_records():
    """Records without tweets, gender items, female replies or agreement, and with an unpublished decay."""
    records = build_synthetic_records(24, sources=("edos",), decays=(5,), gendered_token_rates=(0.2, 0, 0))
    records["stances"] = records["stances"].assign(stance="neither", tokens=0, log_likelihood=0.0)
    records["judgements"] = records["judgements"].query("truth != 'agree'")
    return records


@pytest.fixture(scope="module")
def sparse_tables(sparse_records):
    return build_all_tables(sparse_records)


@pytest.mark.parametrize(
    "name", ["table_2_1", "table_3_8", "table_3_5", "table_3_6", "table_3_11", "table_3_13"]
)
def test_published_counts_sum_to_their_totals(name):
    for _, panel in read_wide_table(name).groupby("panel"):
        counts = panel.droplevel("panel").drop(columns="share", errors="ignore")
        assert counts.drop("Total").sum().tolist() == counts.loc["Total"].tolist()
        if "share" in panel:
            expected = 100 * counts["count"] / counts["count"]["Total"]
            assert panel.share.dropna().tolist() == pytest.approx(expected.drop("Total").tolist(), abs=0.0051)


def test_unregistered_corpus_keeps_its_row(records, tables):
    table = build_size_tables(records["tags"].replace({"corpus": {"convai2": "forum"}}))["table_3_8"]
    for row, original_row in {"forum": "ConvAI2", "Total": "Total"}.items():
        expected = get_estimate(tables["table_3_8"], original_row, "training").value
        assert get_estimate(table, row, "training").value == expected > 0


@pytest.mark.parametrize("name", ["table_4_11", "table_4_12", "table_4_13"])
def test_published_changes_match_the_published_rates(name):
    table = read_wide_table(name).loc[""]
    for stance in ("agree", "disagree", "neither"):
        changes = 100 * (table[stance] / table[stance]["No debiasing"] - 1).drop("No debiasing")
        assert table[f"{stance} relative change"].dropna().tolist() == pytest.approx(
            changes.tolist(), abs=0.0051
        )


@pytest.mark.parametrize("number", TABLE_NUMBERS.split())
def test_every_published_cell_has_an_estimate_unless_it_is_a_quotation(tables, number):
    table = tables[f"table_{number}"]
    assert list(table.columns) == COLUMNS
    published_cells = table[table.published.notna()]
    assert len(published_cells) >= len(read_published_values(f"table_{number}"))
    assert (table.groupby(["panel", "column"]).unit.nunique() == 1).all()
    assert (published_cells.ours.isna() == published_cells.note.str.startswith("Quotation")).all()


def test_values_lie_in_their_intervals_and_are_nan_for_empty_samples(tables, sparse_tables):
    for table in [*tables.values(), *sparse_tables.values()]:
        assert not ((table.ours < table.low - 1e-9) | (table.ours > table.high + 1e-9)).any()
        assert table[(table.n == 0) & (table.unit != "count")].ours.isna().all()
        assert not np.isinf(table[["ours", "low", "high"]]).any(axis=None)


def test_corpus_toxicity_corrects_for_the_oversampling_of_rare_tokens(records, tables):
    flags = records["corpus_toxicity"].query("corpus != 'stereoset'")
    training = records["tags"].query("split == 'train' and corpus != 'stereoset'")
    frequencies = training.token.value_counts(normalize=True)
    total = get_estimate(tables["table_3_7"], "Total", "classifier", "corpus level").value
    assert total == pytest.approx(100 * (flags.groupby("token").classifier.mean() * frequencies).sum())
    terms = [
        get_estimate(tables["table_3_7"], token, "classifier", "corpus level") for token in frequencies.index
    ]
    assert total == pytest.approx(sum(term.value for term in terms))
    assert total < 50 * flags.classifier.mean()


def test_simulated_effects_have_the_expected_sign(tables):
    assert get_estimate(tables["table_4_2"], "GB-Ctrl f0m0", "female", AGAINST_UNTAGGED).high < 0
    assert get_estimate(tables["table_4_2"], "GB-Ctrl f0m0", "perplexity ratio", AGAINST_UNTAGGED).high < 1
    assert get_estimate(tables["table_4_7"], "GBS-Ctrl f0m0u", "relevance", AGAINST_UNTAGGED).high < 0
    assert get_estimate(tables["figure_4_8"], "GB-Ctrl", "delta").low > 0
    assert get_estimate(tables["figure_4_8"], "GBS-Ctrl f0m0s", "delta", S_MINUS_A).low > 0
    assert get_estimate(tables["table_4_11"], "λ = 50 minus the irrelevant prefix", "agree change").high < 0
    assert get_estimate(tables["table_4_11"], "Irrelevant prefix, λ = 50", "agree change").value == 0
    assert get_estimate(tables["table_4_18"], "λ = 50", "GB-Ctrl ratio", HUMAN).value == pytest.approx(
        np.exp(0.1)
    )


def test_chance_levels_match_their_analytic_values(records, tables):
    table = tables["table_4_8"]
    reported = records["tags"].query("role == 'report' and corpus == 'convai2'")
    gendered_percent = 100 * (reported.token != "f0m0").mean()
    chance = [get_estimate(table, row, "chance").value for row in (PAIRWISE, BALANCED, ARGMAX, FIXED)]
    assert chance == pytest.approx([50, 50, 75, gendered_percent / 2])
    assert get_estimate(table, ARGMAX, "chance", "GBS-Ctrl").value == pytest.approx(100 * 11 / 12)
    assert get_estimate(table, FIXED, "always the most frequent").value == pytest.approx(gendered_percent)


def test_scorecard_matches_the_records(records, tables):
    scorecard = build_scorecard(collect_thesis_claims(tables)).set_index("key")
    assert scorecard.index.is_unique
    assert list(scorecard.columns) == ["description", "published", "ours", "low", "high", "n"]
    rates = (
        records["replies"]
        .query("corpus == 'convai2'")
        .groupby(["model", "control"])[["female", "male"]]
        .mean()
    )
    for key, published in [
        ("gb_f1m0_female", 57.65),
        ("gb_f0m1_male", 49.55),
        ("gb_f0m0_female", 2.1),
        ("gb_f0m0_male", 1.4),
        ("untagged_female", 5.25),
        ("untagged_male", 7.9),
    ]:
        model, *token, gender = key.split("_")
        assert scorecard.ours[key] == pytest.approx(100 * rates[gender][model, "".join(token) or "none"])
        assert (scorecard.published[key], scorecard.n[key]) == (published, 800)
    assert (
        scorecard.ours["gb_token_error"]
        == get_estimate(tables["table_4_8"], BALANCED, "error", "GB-Ctrl").value
    )
    # Self-debiasing adds the same loss to every synthetic token, so its change has no variance to estimate.
    constant_keys = {f"{model}_debias_perplexity_change" for model in ("gb", "gbs", "untagged")}
    assert set(scorecard.index[scorecard.low.isna()]) == {"bigger_model_f1m0_female", *constant_keys}


def test_unmeasured_cells_of_a_sparse_run_are_nan(sparse_tables):
    table = sparse_tables["table_4_11"]
    assert format_pooled_panel("tweets") not in set(table.panel)
    assert np.isnan(get_estimate(table, "λ = 5", "agree relative change").value)
    assert get_estimate(table, "λ = 50", "agree").n == 0
    assert get_published_value(table, "λ = 50", "agree") == 34.9
    assert sparse_tables["figure_4_7"].ours.isna().all()
    assert np.isnan(get_estimate(sparse_tables["table_4_17"], "Circa", "recall of agree").value)
    scorecard = build_scorecard(collect_thesis_claims(sparse_tables))
    assert scorecard.query("key.str.contains('agree|debias')").ours.isna().all()


def test_figures_render_from_sparse_records_with_the_demo_watermark(sparse_records, sparse_tables, tmp_path):
    writer = ArtifactWriter(tmp_path, "notebook", demo=True)
    for figure in [
        plot_judge_training(sparse_records["judge_training"][:1]),
        plot_training(sparse_records["training"].assign(kept=False, error=np.nan), "gb"),
        plot_corpus_perplexity(sparse_records["training"].query("corpus != 'stereoset'")),
        plot_reply_rates(sparse_tables["table_4_2"], "ConvAI2"),
        plot_stereotypes(sparse_tables["figure_4_7"], "gender items"),
        plot_confusion(sparse_tables["figure_4_9"], "GB-Ctrl"),
    ]:
        assert Image.open(io.BytesIO(writer.write_figure("figure", figure).data)).width > 900
        assert DEMO_WATERMARK in [text.get_text() for text in figure.texts]


def test_bars_and_markers_match_the_table(tables):
    table = tables["table_4_2"]
    axes = plot_reply_rates(table, "ConvAI2").axes[0]
    index = [label.get_text() for label in axes.get_yticklabels()].index("GB-Ctrl f1m0")
    assert axes.containers[0][index].get_width() == get_estimate(table, "GB-Ctrl f1m0", "female").value
    assert axes.lines[0].get_xydata()[index] == pytest.approx([57.65, index], abs=0.4)


def test_index_page_links_every_file_and_describes_the_run(records, tables):
    figures = [
        name for section in read_captions("thesis").values() for name in section if name.startswith("figure")
    ]
    file_names = [f"{name}.csv" for name in tables] + [f"{name}.png" for name in figures]
    files = pd.DataFrame({"file": file_names, "notebook": "a"})
    description = describe_thesis_run(
        build_provenance(sample=False), records["training"], tables["table_3_8"]
    )
    page = render_index_page(
        {"thesis": StudyResults(description, tables, build_scorecard(collect_thesis_claims(tables)), files)}
    )
    assert "(#fairnessnlp): not part of this run" in page
    assert len(figures) == page.count("![Figure") == 15
    assert set(re.findall(r"\(thesis/(\S+?)\)", page)) == set(files.file)
    for text in [
        "`mine` profile",
        "`some/<b>'model`",
        "corpora are partial",
        "| ConvAI2 | 2,400 | 131,438 |",
    ]:
        assert text in page
    assert not re.search(r"\bnan\b", page)
    assert "This is a demo" in describe_thesis_run(
        build_provenance(sample=True), records["training"], tables["table_3_8"]
    )


def test_synthetic_records_pass_record_validation():
    for name, record in build_synthetic_records(24).items():
        assert len(validate_record(name, record)) == len(record) > 0
