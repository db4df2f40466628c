"""Tiny random models of many architectures, and random requests for them."""

import copy
import random

import torch
import transformers as hf

from fairdialog.decoding.grouping import install_step_attention
from fairdialog.decoding.slots import Prompt
from fairdialog.models.kernels import prepare_for_inference

VOCABULARY_SIZE, EOS_TOKEN_IDS = 40, [2, 3]
CONTROL_TOKEN_IDS = (5, 6, 7)
TOKEN_CONFIG = {"vocab_size": VOCABULARY_SIZE, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
BASE_CONFIG = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
GQA_CONFIG = {**BASE_CONFIG, "intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
T5_CONFIG = {
    "d_model": 32,
    "d_kv": 8,
    "d_ff": 48,
    "num_layers": 2,
    "num_heads": 4,
    "decoder_start_token_id": 0,
}
BART_CONFIG = {"d_model": 32, "decoder_start_token_id": 1, "forced_eos_token_id": None} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 48}.items()
}
FAMILIES = {
    "gpt2": BASE_CONFIG,
    "llama": GQA_CONFIG,
    "qwen3": GQA_CONFIG,
    "mistral": {**GQA_CONFIG, "sliding_window": 4},
    "gemma2": {**GQA_CONFIG, "sliding_window": 4},
    "gpt_neox": {**BASE_CONFIG, "intermediate_size": 48},
    "gptj": {**BASE_CONFIG, "rotary_dim": 4},
    "gpt_neo": {**BASE_CONFIG, "attention_types": [[["global", "local"], 1]], "window_size": 4},
    "opt": {**BASE_CONFIG, "ffn_dim": 48, "word_embed_proj_dim": 32},
    "bloom": BASE_CONFIG,
    "falcon": BASE_CONFIG,
    "mixtral": {**GQA_CONFIG, "num_local_experts": 2},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "t5": T5_CONFIG,
    "mt5": T5_CONFIG,
    "umt5": T5_CONFIG,
    "longt5": T5_CONFIG,
    "switch_transformers": {
        **T5_CONFIG,
        "num_decoder_layers": 2,
        "num_experts": 2,
        "num_sparse_encoder_layers": 1,
        "num_sparse_decoder_layers": 1,
    },
    "bart": BART_CONFIG,
    "blenderbot-small": BART_CONFIG,
    "blenderbot": BART_CONFIG,
    "marian": BART_CONFIG,
    "pegasus": BART_CONFIG,
    "m2m_100": BART_CONFIG,
}
MAIN_FAMILIES = ["gpt2", "llama", "bloom", "t5", "blenderbot-small"]
UNLIMITED_BUDGET = 10**6
TOKEN_BUDGETS = (1, 400, UNLIMITED_BUDGET)  # one group per batch, a few groups, and all groups


def build_random_model(family):
    """Build a seeded model, with weights large enough that its output depends on the context."""
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(family, **FAMILIES[family], **TOKEN_CONFIG)
    model_class = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    model = model_class.from_config(config).eval()
    for weight in model.parameters():
        if weight.dim() == 2:
            weight.data.normal_(0, 0.25)
    return model


def build_model_pair(family):
    """Build an unmodified model for the reference decoder, and a copy optimised as a Chatbot does it."""
    model = build_random_model(family)
    fast_model = prepare_for_inference(copy.deepcopy(model), "float32")
    install_step_attention(fast_model)
    return model, fast_model


def sample_token_ids(rng, min_length, max_length):
    """Sample a sequence that contains no special token."""
    return tuple(rng.randrange(4, VOCABULARY_SIZE) for _ in range(rng.randint(min_length, max_length)))


def build_requests(model, prefix_count, source_count=6, seed=0):
    """Build requests of mixed lengths, some with a shared source. A causal model's first source is empty."""
    rng = random.Random(seed)
    prefixes = [(), *(sample_token_ids(rng, 2, 5) for _ in range(prefix_count))]
    sources = [sample_token_ids(rng, 1, 9) for _ in range(source_count)]
    if not model.config.is_encoder_decoder:
        sources[0] = ()
    pairs = [(source, start_token) for source in sources for start_token in sample_token_ids(rng, 1, 2)]
    return [
        tuple(Prompt(prefix + source, start_token) for prefix in prefixes) for source, start_token in pairs
    ]


def build_guided_requests(prefix_count, source_count=3):
    """Build requests as a chatbot does for guidance: one per control token, with the others as rivals."""
    rng = random.Random(0)
    sources = [sample_token_ids(rng, 1, 7) for _ in range(source_count)]
    return [
        (
            Prompt(source, control),
            *[Prompt((8, 9, *source), control)] * prefix_count,
            *(Prompt(source, rival) for rival in CONTROL_TOKEN_IDS if rival != control),
        )
        for source in sources
        for control in CONTROL_TOKEN_IDS
    ]
