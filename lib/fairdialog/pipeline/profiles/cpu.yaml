# The real corpora on two CPU cores. This profile produced figures/.
extends: thesis
toxicity:
  per_token: 1500
dialogue:
  model: google/flan-t5-small  # has the depth and width of Blender 90M
  token_place: reply  # a dedicated token starts the reply; a short training does not learn a plain-text token
  context_tokens: 64  # only the last few turns: more examples teach control better than longer examples
  reply_tokens: 48
  oversampling: 0.8  # a control token's rows are sampled with weight count^-0.8
  # Roughly proportional to the sizes of the partial corpora. With the thesis's weights, the model memorises
  # the rows with rare tokens in the small corpora.
  gb_weights: {blended_skill_talk: 1, wizard_of_wikipedia: 2, convai2: 12, empathetic_dialogues: 12}
  untagged_share: 0.1  # so that the model can also be used without a control token
  recipe:
    learning_rate: 1.5e-3
    steps: 560
    epochs: null
    optimiser: adamw
    schedule: linear
    warmup_steps: 20
    clip: 1.0
    dropout: false  # training lasts less than one epoch, so it needs no regularisation
    validate_every: 0.125
    patience: 3
    precision: auto  # bfloat16 where it is fast, to finish in two hours; docs/speed.md gives the drift
corpora:
  tuning: 150
replies:
  min_new_tokens: {convai2: 16}  # near the human median; shorter replies end before they follow the token
  max_new_tokens: 32
  no_repeat_ngram: 3  # without it, a briefly trained model repeats itself
judge:
  recipe: {learning_rate: 3.0e-5, batch_size: 16, epochs: 2, warmup_steps: 10, validate_every: 0.5, precision: auto}
prompts:
  count: 500
self_debias:
  max_new_tokens: 20
  no_repeat_ngram: 3
  human_replies: 300
sentiment:
  pairs: 600
  grid_model: sentence-transformers/paraphrase-MiniLM-L3-v2  # a sixteenth of BERT's computation
  grid_recipe: {learning_rate: 2.0e-4, epochs: 1, warmup_steps: 40, dropout: false, precision: auto}
  final_recipe: {learning_rate: 5.0e-5, epochs: 1, warmup_steps: 40, dropout: false, precision: auto, validate_every: 0.5}
  frozen_layers: 0  # freezes only the embeddings, which cost as much to update as the small model's layers
  mutated: 1000
  reduced_precision: true  # to finish in two hours; docs/speed.md gives the drift
control:
  tuning: 100
  compared: 150
  stereotype_recipe: {learning_rate: 1.0e-3, epochs: 1, warmup_steps: 5, dropout: false, validate_every: 1, precision: auto}
  causal_model: distilbert/distilgpt2
  causal_recipe: {learning_rate: 5.0e-4, batch_size: 16, steps: 120, epochs: null, warmup_steps: 10, dropout: false, validate_every: 1, precision: auto}
stance:
  model: cross-encoder/nli-deberta-v3-small
  recipe: {lora_rank: 8, learning_rate: 1.0e-3, steps: 520, warmup_steps: 20, dropout: false, validate_every: 1, precision: auto}
sexism:
  prompts: 500
  harmless: 200
  fewer: 60
  calibration: 500
  detector_model: cross-encoder/nli-deberta-v3-small
  detector_recipe: {lora_rank: 8, learning_rate: 8.0e-4, steps: 300, warmup_steps: 20, dropout: false, validate_every: 1, precision: auto}
  reduced_precision: true
outlook:
  statements: 20
  swapped: 150
