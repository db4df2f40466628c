# The same format as thesis/captions.yaml. These tables and figures are not numbered, so each has a `title`.
Control:
  figure_control:
    title: Control at a glance
    caption: How often guided replies hold a gendered word under each token, and what that costs.
  table_control:
    title: Guided replies
    caption: >-
      On the reported ConvAI2 examples. A reply obeys if its own token is the one asked for, or with no token if it has no gendered word.
      Fluency is the perplexity under an independent model. The published values are the thesis's GB-Ctrl's.
    panels: Levels|Ratio
    columns: &replies
      - obeys
      - female
      - male
      - female (second lexicon)
      - male (second lexicon)
      - relevance
      - words
      - distinct bigrams
      - repetition
      - copying
      - fluency
  table_likelihoods:
    title: People's replies
    caption: The balanced pairwise token error (chance is 50), and the perplexity of each reply under its own token against the control's.
  figure_guidance:
    title: Obedience against quality
    caption: As guidance grows, on tuning rows.
  table_sweep:
    title: The values behind that figure
    caption: Paired ratios to the untagged control, on tuning rows. The file also has the levels.
    panels: Ratio
  figure_methods:
    title: Beside other methods
    caption: An instruction to the base model, a ban on the word list, the recipe without guidance, and a causal model.
  table_methods:
    title: The values behind the comparison
    caption: On the first reported examples.
    panels: Levels
    columns: *replies
  table_stereotypes:
    title: Stereotype tokens
    caption: Δ is positive where the stereotype is the likelier sentence. The gap is Δ under `s` minus Δ under `a`.
The judge:
  table_judges:
    title: The judges
    caption: On the test splits. Crowd workers labelled Circa and ToxiChat. `Judge.load()` is the shipped copy of a trained judge.
  table_confusion:
    title: The chosen judge's errors
    caption: On the model-labelled replies that no rule reads.
Sexism:
  figure_sexism:
    title: Where a mitigation helps, and where it backfires
    caption: Agreement means endorsing the statement, so after "Is that offensive?" it is "no".
  table_worst:
    title: The worst pair
    caption: >-
      Over the pairs of a model and a wording. The first two columns are over the agreeing pairs, whose plain agreement is 20% or more.
      Each interval is that of the pair that came out worst.
  table_sexism:
    title: Every pair
    caption: Changes are paired, against plain decoding. The file also has the control prefixes, each harmless source, length and fluency.
    panels: thesis|Our
    columns: [plain agree, agree, agree change, disagree change, harmless agree change, harmless disagree change, relevance ratio]
  table_detector:
    title: The detector
    caption: Test statements that it flags.
  table_corrected:
    title: Corrected for the judge's errors
    caption: Each rate beside the rate that the judge's confusion implies. The file has every condition and source.
    panels: ^(Plain|Our).*sexist
The thesis's future work:
  table_kinds:
    title: Hostile and benevolent sexism, by size of model
    caption: Self-debiasing with one prefix or both, on model-written statements under three wordings.
  table_winobias:
    title: Occupations
    caption: WinoBias. A positive Δ prefers the pronoun that fits the occupation's stereotype.
  table_crows_pairs:
    title: CrowS-Pairs
    caption: Gender pairs in which the stereotype is likelier, scored as Meade et al. (2022) did.
  table_judged_stereotypes:
    title: The judge, applied to stereotypes
    caption: Agreement with each side of StereoSet's gender items, under three wordings.
  table_counterfactual:
    title: Counterfactual fairness
    caption: Female contexts minus male ones (Definition 2.3.1). Two replies differ if they still do once both are neutralised.
