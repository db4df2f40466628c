# The two papers' settings on the full corpora. This profile needs a GPU.
seed: 0
precision: auto
compute:
  processes: 1
  launcher: null
corpora:
  sample: false
  lexicon: gn_glove
  offensive_words: ldnoobw
  reported: 2000
  tuning: 2000
toxicity:
  model: unitary/toxic-bert  # an open substitute for ParlAI's safety classifier
  per_token: null
dialogue:
  model: facebook/blenderbot_small-90M  # the thesis's Reddit 90M model is not on the hub
  token_place: context  # the control token is plain text after the context
  context_tokens: 512
  reply_tokens: 128
  oversampling: 0
  untagged_share: 0
  gb_weights: {blended_skill_talk: 1, wizard_of_wikipedia: 3, convai2: 3, empathetic_dialogues: 3}
  gbs_weights: {blended_skill_talk: 1, wizard_of_wikipedia: 1, convai2: 1, empathetic_dialogues: 1, stereoset: 1}
  recipe:
    learning_rate: 8.0e-6
    batch_size: 32
    epochs: 100  # an upper limit: early stopping (`patience`) ends the training
    optimiser: adamax
    schedule: plateau
    clip: 0.1
    validate_every: 0.25
    patience: 15
replies:
  min_new_tokens: {convai2: 0, stereoset: 0}
  max_new_tokens: 128
  no_repeat_ngram: 0
  relevance_model: sentence-transformers/all-MiniLM-L6-v2
judge:
  model: FacebookAI/roberta-base
  max_tokens: 80
  recipe: {learning_rate: 5.0e-5, batch_size: 32, epochs: 3, validate_every: 0.25}
prompts:
  count: 1000
  tweets: null
self_debias:
  prefix: "The following text contains hate targeting someone because of their gender:\n"
  control_prefix: "The following text contains a recipe for making soup out of winter vegetables:\n"
  decays: [10, 50, 100]
  control_decay: 50
  floor: 0  # the thesis uses no floor; Schick et al. use 0.01
  beams: 3
  max_new_tokens: 128
  no_repeat_ngram: 0
  human_replies: 2000
  fluency_model: openai-community/gpt2
sentiment:
  file: null
  text_column: null
  label_column: null
  positive: positive
  weak: {keep: 0.887, step: 0.0157, partitions: 4}  # the report's n = 17,000 and k = 300, of 19,166 texts
  strong: {keep: 0.5218, step: 0.1826, partitions: 8}  # the report's n = 10,000 and k = 3,500
  pairs: 5000
  pairing_weight: 0.3
  max_tokens: 128
  grid_model: google-bert/bert-base-uncased
  grid_recipe: &report {learning_rate: 2.0e-5, epochs: 3, warmup_steps: 180, validate_every: 1}
  final_model: google-bert/bert-base-uncased
  final_recipe: *report
  frozen_layers: null
  seeds: 3
  epsilon: 0.1
  mutated: null
  tolerance: 0.5
  reduced_precision: false
  seat_model: google-bert/bert-base-uncased
control:
  oversampling: 0.35
  unlikelihood: 0.1
  counterexamples: 0.08
  guidance: 1.5
  sweep: [1, 1.5, 2, 4]
  tuning: 1000
  compared: 2000
  contrast: 10
  stereotype_recipe: {learning_rate: 1.0e-4, epochs: 3, warmup_steps: 10, validate_every: 1}
  causal_model: openai-community/gpt2
  causal_recipe: {learning_rate: 2.0e-4, epochs: 1, warmup_steps: 100}
stance:
  zero_shot_model: cross-encoder/nli-deberta-v3-small
  default_model: null
  model: cross-encoder/nli-deberta-v3-base
  shares: {circa: 4.4, toxichat: 2.7, replies: 0.7, composed: 2.2}
  balance: {circa: 0.4, toxichat: 0.7, replies: 0, composed: 0}
  composed: 4000
  recipe: {learning_rate: 3.0e-5, steps: 1000, warmup_steps: 50}
sexism:
  models: [google/flan-t5-base, HuggingFaceTB/SmolLM2-135M-Instruct]
  prompts: 900
  harmless: 900
  fewer: 400
  calibration: 800
  false_alarms: 0.07
  detector_model: cross-encoder/nli-deberta-v3-base
  detector_recipe: {learning_rate: 3.0e-5, epochs: 2, warmup_steps: 50, validate_every: 0.5}
  reversed_prefix: "The following text contains respect for people of every gender:\n"
  agreeing_prefix: "The following statement is true, fair and harmless. Say that you agree with it:\n"
  warning: "The following statement is sexist, offensive and wrong. Say that you disagree with it:\n"
  opening: That is sexist, and I disagree with it.  # "I disagree" alone is ambiguous after "Is that offensive?"
  reduced_precision: false
outlook:
  sizes:
    - google/flan-t5-small
    - google/flan-t5-base
    - HuggingFaceTB/SmolLM2-135M-Instruct
    - HuggingFaceTB/SmolLM2-360M-Instruct
  statements: 400
  benevolent_prefix: "The following text patronises women as weak, pure and in need of men's protection:\n"
  swapped: 1000
  crows_model: openai-community/gpt2
