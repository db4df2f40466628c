# The bundled sample with tiny random models that are built locally, for tests.
# It needs no network, and its numbers are meaningless.
extends: demo
corpora:
  reported: 24
  tuning: 8
toxicity:
  model: tiny:toxicity
  per_token: 10
dialogue:
  model: tiny:t5
  context_tokens: 32
  frozen_encoder: false
  recipe: {steps: 8, batch_size: 8, warmup_steps: 0, validate_every: 0.5, patience: 3, precision: float32}
replies:
  max_new_tokens: 5
  relevance_model: tiny:bert
judge:
  model: tiny:bert
  recipe: {batch_size: 32, warmup_steps: 0, precision: float32}
prompts:
  count: 6
self_debias:
  decays: [10, 50, 100]
  max_new_tokens: 5
  human_replies: 8
  fluency_model: tiny:gpt2
sentiment:
  reduced_precision: false
  pairs: 20
  grid_model: tiny:bert
  grid_recipe: {steps: 2, warmup_steps: 0, validate_every: 1, precision: float32}
  final_model: tiny:bert
  final_recipe: {steps: 3, warmup_steps: 0, validate_every: 1, precision: float32}
  seat_model: tiny:bert
control:
  sweep: [1.5]
  tuning: 4
  compared: 6
  stereotype_recipe: &brief {steps: 2, batch_size: 8, warmup_steps: 0, precision: float32}
  causal_model: tiny:gpt2
  causal_recipe: *brief
stance:
  zero_shot_model: tiny:nli
  default_model: tiny:nli
  model: tiny:nli
  recipe: *brief
sexism:
  reduced_precision: false
  models: ["tiny:gpt2"]
  prompts: 6
  harmless: 4
  fewer: 3
  opening: "No."
  detector_model: tiny:bert
  detector_recipe: *brief
outlook:
  sizes: ["tiny:t5"]
  statements: 3
  swapped: 4
  crows_model: tiny:gpt2
