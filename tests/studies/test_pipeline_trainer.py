"""The rows and mitigations that `PipelineTrainer` passes to each training job."""

import pandas as pd

from fairdialog.models.checkpoint import Checkpoint
from fairdialog.models.classifier_training import Lesson
from fairdialog.models.erasure import erase_with_leace
from fairdialog.models.pairing import Pairing
from fairdialog.models.recipe import Recipe
from fairdialog.studies.fairnessnlp.steps import PipelineTrainer
from tests.support.training import DEFINITIONAL_PAIRS, LABELLED_ROWS


def test_each_pipeline_gets_only_its_rows_and_mitigations(tiny):
    rows = pd.DataFrame(
        {
            "text": list("abcd"),
            "label": "x",
            "weak": [True, False] * 2,
            "source": ["original"] * 2 + ["cda"] * 2,
        }
    )
    calls = []
    lesson = Lesson(sent_debias=DEFINITIONAL_PAIRS, pairing=Pairing([("", "")], ["A", "B"]))
    base, recipe = Checkpoint.find(tiny("bert")), Recipe(0.003, steps=1)
    trainer = PipelineTrainer(rows, LABELLED_ROWS, lesson, base, recipe, lambda *call: calls.append(call))
    for pipeline in ["baseline", "cda+pairing+cm0", "weak+cda+sent_debias", "weak+leace"]:
        trainer.build_model(pipeline, 0)
    assert ["".join(call[2].text) for call in calls[:4]] == ["ab", "abcd", "ac", "a"]
    assert [call[4].pairing is not None for call in calls[:4]] == [False, True, False, False]
    assert [call[4].sent_debias is not None for call in calls[:4]] == [False, False, True, False]
    assert [call[0] for call in calls[4:]] == [erase_with_leace]
