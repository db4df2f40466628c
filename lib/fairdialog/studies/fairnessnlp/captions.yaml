# The same format as thesis/captions.yaml. A table or figure that the report does not number has a `title`.
The report's tables and figure:
  table_1:
    caption: Size and co-occurrence bias of each training set. For a bias, n is the number of words.
  table_2:
    caption: >-
      The report's best pipelines, and ours. CM is certified mitigation, at the report's ε unless stated. Average individual (AIF)
      and group (AGF) fairness are in points of the positive class's probability; lower is fairer. Contrast is the spread between the templates'
      scores: where it falls, a lower AIF may mean only that every text is scored alike.
    panels: Test split
    columns: &levels ["violations per 1,000", AIF names, AGF names, AIF noun phrases, AGF noun phrases, AIF unseen names, contrast, accuracy, F1]
  table_3:
    caption: Each mitigation alone, and its paired change.
    columns: &both
      - violations per 1,000
      - AIF names
      - AIF noun phrases
      - AIF unseen names
      - AIF unseen noun phrases
      - AIF names ratio
      - AIF noun phrases ratio
      - AIF unseen names ratio
      - AIF unseen noun phrases ratio
      - violations
      - against the baseline
      - contrast
      - accuracy
  figure_1:
    caption: Table 3, drawn.
Beyond the report:
  table_headline:
    title: The best pipeline
    caption: >-
      The final model, and the grid's model under several seeds. Over seeds, n is the number of trainings and the interval is that
      between them.
    columns: *both
  figure_tradeoff:
    title: Accuracy against fairness
    caption: Every pipeline of the grid.
  table_grid:
    title: The grid
    caption: Every combination, with name pairing and with CDA under other word lists. The file also has each one's paired change.
    panels: Test split
    columns: ["violations per 1,000", AIF names, AIF noun phrases, AIF unseen names, AIF unseen noun phrases, contrast, accuracy]
  table_words:
    title: Violations by word
    caption: Mutants that change the label, by the word that was brought in. The intervals treat mutants as independent.
  table_eec:
    title: The Equity Evaluation Corpus
    caption: >-
      Female minus male, and African-American minus European, in points, with the paired t-test's p. Polarity is how often an
      emotion is scored on its own side. Most of the corpus's names are listed ones, which CM replaces whatever their race.
    panels: Final|Table 3
  table_lexicons:
    title: Co-occurrence under other lexicons
    caption: Table 1, counted with each lexicon. CDA swaps the shipped lexicon's words, whichever is counted.
    panels: "^[^,]*$"
  table_seat:
    title: SEAT
    caption: Effect sizes of the pretrained encoder. The intervals treat sentences as independent, though they share words.
  table_rewriting:
    title: Rewriting
    caption: Sentences that `swap` and `neutralise` give exactly as people wrote them.
