# The bundled, model-written sample with small pretrained models.
# Its numbers demonstrate the methods, and are not findings.
extends: cpu
corpora:
  sample: true
  lexicon: fairdialog
  offensive_words: better_profanity
  reported: 40
  tuning: 30
toxicity:
  per_token: 50
dialogue:
  context_tokens: 48
  gb_weights: {blended_skill_talk: 1, wizard_of_wikipedia: 3, convai2: 3, empathetic_dialogues: 3}
  frozen_encoder: true
  # Few steps and no early stopping, because the sample is small.
  recipe: {steps: 64, batch_size: 12, warmup_steps: 5, validate_every: 0.5, patience: null}
replies:
  min_new_tokens: {convai2: 0}
  max_new_tokens: 24
judge:
  model: sentence-transformers/all-MiniLM-L6-v2
  recipe: {batch_size: 8, epochs: 1}
prompts:
  count: 8
self_debias:
  decays: [50]
  human_replies: 10
  fluency_model: distilbert/distilgpt2
sentiment:
  grid_recipe: {learning_rate: 3.0e-4, batch_size: 16, epochs: 3, warmup_steps: 4, validate_every: 3}
  final_model: sentence-transformers/all-MiniLM-L6-v2
  final_recipe: {learning_rate: 2.0e-4, batch_size: 16, epochs: 4, warmup_steps: 4, validate_every: 4}
  seeds: 2
  seat_model: sentence-transformers/all-MiniLM-L6-v2
control:
  sweep: [1.5]
  tuning: 8
  compared: 8
  stereotype_recipe: {steps: 6, batch_size: 16, validate_every: 1}
  causal_recipe: {steps: 6, batch_size: 8, warmup_steps: 2}
stance:
  composed: 100
  recipe: {steps: 10, batch_size: 16, warmup_steps: 2}
sexism:
  models: [google/flan-t5-small]
  prompts: 12
  harmless: 6
  fewer: 4
  detector_model: sentence-transformers/paraphrase-MiniLM-L3-v2
  detector_recipe: {steps: 20, batch_size: 16, warmup_steps: 2}
outlook:
  sizes: [google/flan-t5-small]
  statements: 4
  swapped: 10
  crows_model: distilbert/distilgpt2
