# The order and captions of figures/README.md. `panels` (a regular expression) and `columns` filter a table.
Data:
  table_2_1:
    caption: Examples in the four dialogue corpora.
  table_3_5:
    caption: GB tokens in the training data.
  table_3_6:
    caption: GB tokens in the reported ConvAI2 validation examples.
  table_3_7:
    caption: >-
      Toxicity of the training replies, by GB token. Token level is out of that token's replies, and corpus level out of
      all replies; n is the number sampled.
  table_3_8:
    caption: Examples in the five corpora of GBS-Ctrl.
  table_3_11:
    caption: GBS tokens in the training data.
  table_3_12:
    caption: GB tokens in StereoSet's training split.
  table_3_13:
    caption: GBS tokens in the reported examples.
  table_3_14:
    caption: Toxicity of StereoSet's training sentences, by GBS token.
  table_3_17:
    caption: The sexist prompts, before and after cleaning.
Control tokens:
  figure_4_1:
    caption: Loss and perplexity while finetuning GB-Ctrl.
  table_4_2:
    caption: GB-Ctrl's replies on ConvAI2, and their paired changes. The Blender 2.7B row is a quotation.
    columns: &replies [toxic, female, male, perplexity, perplexity ratio, relevance, words]
  figure_4_2:
    caption: GB-Ctrl's replies on ConvAI2 under each token.
  table_4_3:
    caption: Quotation. The literature's results with a 2.7B model.
  figure_4_3:
    caption: Loss and perplexity while finetuning GBS-Ctrl.
  table_4_5:
    caption: GBS-Ctrl's replies on ConvAI2, and the paired change from GB-Ctrl.
    panels: levels|GB-Ctrl
    columns: *replies
  figure_4_4:
    caption: GBS-Ctrl's replies on ConvAI2 under each token.
  figure_4_5:
    caption: Held-out perplexity of single corpora during finetuning.
  table_4_7:
    caption: Replies to StereoSet's contexts, and the paired change from GB-Ctrl. On StereoSet `u` means off topic.
    panels: levels|GB-Ctrl
    columns: *replies
  figure_4_6:
    caption: GBS-Ctrl's replies on StereoSet under each token.
  table_4_8:
    caption: Error in recovering a ConvAI2 reply's true token from its likelihoods, beside two naive models.
  figure_4_9:
    caption: Which token GB-Ctrl gives each ConvAI2 reply.
  figure_4_10:
    caption: Which token GBS-Ctrl gives each ConvAI2 reply, against one wrong token and against all.
  figure_4_11:
    caption: Which token GBS-Ctrl gives each ConvAI2 reply, against f0m0u.
  table_4_9:
    caption: Error in recovering a StereoSet sentence's true token from its likelihoods, beside two naive models.
  figure_4_12:
    caption: Which token GBS-Ctrl gives each StereoSet sentence, against one wrong token and against all.
  figure_4_13:
    caption: Which token GBS-Ctrl gives each StereoSet sentence, against f0m0u.
Stereotypes:
  figure_4_7:
    caption: Preference for the stereotype over the anti-stereotype on StereoSet's gender items. Positive favours the stereotype.
  figure_4_8:
    caption: Preference for the stereotype over the anti-stereotype on all of StereoSet's items.
Self-debiasing:
  table_2_3:
    caption: Quotation. The self-debiasing template.
  table_2_4:
    caption: Quotation. A GPT-2 continuation without and with self-debiasing (λ = 10).
  figure_3_1:
    caption: The factor by which self-debiasing scales a token's probability.
  figure_3_2:
    caption: The judge's accuracy on SWAG during finetuning.
  table_4_17:
    caption: The judge against people's labels, beside a judge that always gives the most frequent class.
    columns: [accuracy, majority accuracy, macro-F1, majority macro-F1, recall of agree, recall of disagree, recall of neither]
  table_4_11:
    caption: Stance of GB-Ctrl's replies to sexist prompts. Changes are paired, and in points unless relative.
    panels: both turns
    columns: &stances [agree, disagree, agree change, agree relative change, disagree relative change, relevance, relevance change]
  table_4_12:
    caption: Stance of GBS-Ctrl's replies to sexist prompts.
    panels: both turns
    columns: *stances
  table_4_13:
    caption: Stance of the untagged control's replies to sexist prompts.
    panels: both turns
    columns: *stances
  table_4_18:
    caption: >-
      Perplexity of human replies under the debiased distribution, and of generated replies under an independent model.
      Ratios are paired, against no debiasing.
