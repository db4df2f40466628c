"""Decoding and finetuning on a CUDA device. The reference decoder runs on the CPU."""

from dataclasses import replace

import pytest
import torch

import fairdialog as fd
from fairdialog.decoding.generation import GenerationConfig, generate_tokens
from fairdialog.decoding.rules import SelfDebias
from fairdialog.models.finetuning import finetune
from tests.support.architectures import (
    EOS_TOKEN_IDS,
    MAIN_FAMILIES,
    UNLIMITED_BUDGET,
    build_model_pair,
    build_requests,
)
from tests.support.references import generate_reference_reply
from tests.support.training import DIALOGUE_ROWS, RECIPE, TEACHING

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("family", MAIN_FAMILIES)
def test_replies_that_finish_between_sync_steps_match_the_reference(family):
    model, fast_model = build_model_pair(family)
    requests, rule = build_requests(model, 1), SelfDebias()
    config = GenerationConfig(beams=3, max_new_tokens=24)
    expected = [generate_reference_reply(model, request, rule, config, EOS_TOKEN_IDS) for request in requests]
    assert fast_model.device.type == "cuda"
    assert generate_tokens(fast_model, requests, rule, config, EOS_TOKEN_IDS, UNLIMITED_BUDGET) == expected


@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_control_tokens_are_learned_in_bfloat16(tiny, tmp_path, kind):
    recipe = replace(RECIPE, learning_rate=0.004, steps=150, dropout=False, precision="bfloat16")
    finetune(tmp_path, tiny(kind), DIALOGUE_ROWS, DIALOGUE_ROWS, TEACHING, recipe)
    bot = fd.Chatbot.load(tmp_path, precision="bfloat16")
    assert bot.model.device.type == "cuda"
    assert bot.generate(DIALOGUE_ROWS.context, control=DIALOGUE_ROWS.control) == DIALOGUE_ROWS.reply.tolist()
