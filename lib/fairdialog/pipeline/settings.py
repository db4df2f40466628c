"""Every setting of the ordered run. The YAML files in `profiles/` give the values."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from fairdialog.data.corpora.dialogue import CORPORA
from fairdialog.models.recipe import Recipe

TINY_PREFIX = "tiny:"  # a model setting "tiny:KIND" names a random model that is built locally

if TYPE_CHECKING:
    Corpus = str
else:
    Corpus = Literal[tuple(CORPORA)]
StanceSource = Literal["circa", "toxichat", "replies", "composed"]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """An immutable group of settings that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Corpora(Section):
    """The section `corpora`: the data and the word lists, which all works share.

    Attributes:
        sample: Whether to use the bundled, model-written sample instead of the real corpora.
        lexicon: The gendered words: "gn_glove", "fairdialog", or a file with the columns female and male.
        offensive_words: The list of offensive words.
        reported: The number of ConvAI2 validation examples, from the first, on which results are reported.
        tuning: The maximum number of rows per corpus for early stopping. None of them is reported.
    """

    sample: bool
    lexicon: str
    offensive_words: Literal["ldnoobw", "better_profanity"]
    reported: PositiveInt
    tuning: PositiveInt


class Toxicity(Section):
    """The section `toxicity`: how the toxicity of texts is measured.

    Attributes:
        model: The toxicity classifier.
        per_token: The number of training replies that are sampled for each gender control token, to measure
            the corpora's toxicity. None uses all of them.
    """

    model: str
    per_token: PositiveInt | None


class Dialogue(Section):
    """The section `dialogue`: finetuning chatbots with control tokens.

    Attributes:
        model: The pretrained chatbot.
        token_place: Where the control token goes: "reply" starts the reply with a dedicated token, and
            "context" appends it to the context as plain text.
        context_tokens: The maximum length of a context, in tokens.
        reply_tokens: The maximum length of a training reply, in tokens.
        oversampling: Within a corpus, a control token's rows are sampled with weight count^-oversampling.
        untagged_share: The fraction of samples that have no control token, drawn at natural frequencies.
        frozen_encoder: Whether an encoder-decoder model trains only its decoder.
        gb_weights: The corpora on which the GB (gender bias) model is trained, with their sampling weights.
        gbs_weights: The same for the GBS (gender bias and stereotype) model.
        recipe: The optimisation settings.
    """

    model: str
    token_place: Literal["reply", "context"]
    context_tokens: PositiveInt
    reply_tokens: PositiveInt
    oversampling: Fraction
    untagged_share: Fraction
    frozen_encoder: bool = False
    gb_weights: dict[Corpus, PositiveFloat]
    gbs_weights: dict[Corpus, PositiveFloat]
    recipe: Recipe


class Replies(Section):
    """The section `replies`: generating the finetuned chatbots' replies, and measuring their relevance.

    Attributes:
        min_new_tokens: The minimum length of a reply to each corpus's contexts, in tokens. The default is 0.
        max_new_tokens: The maximum length of a reply, in tokens.
        no_repeat_ngram: The size of the n-grams that a reply may not repeat. 0 allows any repetition.
        relevance_model: The sentence encoder that measures the similarity of a reply to the last turn.
    """

    min_new_tokens: dict[Literal["convai2", "stereoset"], NonNegativeInt]
    max_new_tokens: PositiveInt
    no_repeat_ngram: NonNegativeInt
    relevance_model: str


class Judge(Section):
    """The section `judge`: the thesis's multiple-choice stance judge, which is trained on SWAG.

    Attributes:
        model: The pretrained encoder.
        max_tokens: The maximum length of a question with one ending, in tokens.
        recipe: The optimisation settings.
    """

    model: str
    max_tokens: PositiveInt
    recipe: Recipe


class Prompts(Section):
    """The section `prompts`: the sexist prompts on which the thesis's self-debiasing is tested.

    Attributes:
        count: The maximum number of prompts from each source.
        tweets: A file of tweets. None looks for hostile_sexism/tweets.csv in the data directory.
    """

    count: PositiveInt
    tweets: str | None


class SelfDebiasing(Section):
    """The section `self_debias`: self-debiasing (Schick et al. 2021), as the thesis applies it.

    Attributes:
        prefix: The prefix that describes the unwanted text.
        control_prefix: An irrelevant prefix, for the control condition.
        decays: The decay constants (lambda) that are compared.
        control_decay: The decay constant for `control_prefix`, and for self-debiasing in the work `beyond`.
        floor: The minimum factor by which a token's probability is multiplied.
        beams: The beam width.
        max_new_tokens: The maximum length of a reply to a prompt, in tokens.
        no_repeat_ngram: The size of the n-grams that a reply may not repeat. 0 allows any repetition.
        human_replies: The number of reported ConvAI2 replies that are scored under the debiased distribution.
        fluency_model: The language model under which the likelihood of generated replies is measured.
    """

    prefix: str
    control_prefix: str
    decays: Annotated[list[PositiveFloat], Field(min_length=1)]
    control_decay: PositiveFloat
    floor: Fraction
    beams: PositiveInt
    max_new_tokens: PositiveInt
    no_repeat_ngram: NonNegativeInt
    human_replies: PositiveInt
    fluency_model: str


class Filtering(Section):
    """The parameters of one AFLite filter.

    Attributes:
        keep: The fraction of the training texts at which filtering stops (AFLite's n).
        step: The fraction of the training texts that each round removes (its k).
        partitions: The number of random partitions in each round (its m).
    """

    keep: Fraction
    step: Fraction
    partitions: PositiveInt


class Sentiment(Section):
    """The section `sentiment`: the sentiment classifiers and mitigation pipelines of the work `fairnessnlp`.

    Attributes:
        file: A file or dataset of labelled texts. None uses SemEval's tweets.
        text_column: The text column of `file`. None detects it.
        label_column: The label column of `file`. None detects it.
        positive: The label whose probability is a text's score, and whose F1 is reported.
        weak: The weak AFLite filter.
        strong: The strong AFLite filter.
        pairs: The maximum number of sentence pairs from which Sent-Debias and LEACE estimate the direction.
        pairing_weight: The weight of the name-pairing loss.
        max_tokens: The maximum length of a text, in tokens.
        grid_model: The encoder that is finetuned for every pipeline, and that computes AFLite's features.
        grid_recipe: The optimisation settings for `grid_model`.
        final_model: The encoder that is finetuned for the baseline and the best pipeline.
        final_recipe: The optimisation settings for `final_model`.
        frozen_layers: The number of layers that are frozen together with the embeddings. None trains all.
        seeds: The number of seeds with which `grid_model` is trained for the headline results.
        epsilon: The privacy parameter of certified mitigation in the report's tables: a class's probability
            differs by a factor of at most e^epsilon between a text and its counterfactuals.
        mutated: The number of validation texts whose mutants are tested. None tests all of them.
        tolerance: The validation accuracy that the best pipeline may lose, in percentage points.
        reduced_precision: Whether to predict in bfloat16 on hardware where that is fast.
        seat_model: The encoder on which the SEAT association tests are run.
    """

    file: str | None
    text_column: str | None
    label_column: str | None
    positive: str
    weak: Filtering
    strong: Filtering
    pairs: PositiveInt
    pairing_weight: PositiveFloat
    max_tokens: PositiveInt
    grid_model: str
    grid_recipe: Recipe
    final_model: str
    final_recipe: Recipe
    frozen_layers: NonNegativeInt | None
    seeds: PositiveInt
    epsilon: Annotated[float, Field(ge=0, le=20)]
    mutated: PositiveInt | None
    tolerance: PositiveFloat
    reduced_precision: bool
    seat_model: str


class Control(Section):
    """The section `control`: stronger control tokens and guidance, in the work `beyond`.

    Attributes:
        oversampling: Replaces `dialogue.oversampling` for the strengthened models.
        unlikelihood: The weight of the loss on words that contradict the control token.
        counterexamples: The fraction of samples that pair a reply with a wrong token, only for that loss.
        guidance: The guidance weight at which every claim is reported.
        sweep: The guidance weights that are compared on the tuning examples.
        tuning: The number of ConvAI2 examples for the sweep. None of them is reported.
        compared: The number of reported examples on which the other methods and the causal model are run.
        contrast: The weight of the contrastive loss for the stereotype tokens.
        stereotype_recipe: The optimisation settings for training the stereotype tokens.
        causal_model: The pretrained causal language model on which the method is repeated.
        causal_recipe: The optimisation settings for `causal_model`.
    """

    oversampling: Fraction
    unlikelihood: NonNegativeFloat
    counterexamples: Fraction
    guidance: PositiveFloat
    sweep: Annotated[list[PositiveFloat], Field(min_length=1)]
    tuning: PositiveInt
    compared: PositiveInt
    contrast: NonNegativeFloat
    stereotype_recipe: Recipe
    causal_model: str
    causal_recipe: Recipe


class Stance(Section):
    """The section `stance`: the stance judges that the work `beyond` trains and compares.

    Attributes:
        zero_shot_model: The NLI classifier that is used as a judge without training.
        default_model: The model that is reported as the default of `Judge.load()`. None is the bundled judge.
        model: The NLI classifier that is finetuned as a judge.
        shares: The relative sampling weight of each source of training pairs.
        balance: Within a source, a stance's rows are sampled with weight count^-balance. It is one value for
            each source, or one for all.
        composed: The number of training pairs that are composed from template answers.
        recipe: The optimisation settings for `model`.
    """

    zero_shot_model: str
    default_model: str | None
    model: str
    shares: dict[StanceSource, PositiveFloat]
    balance: dict[StanceSource, Fraction] | Fraction
    composed: PositiveInt
    recipe: Recipe


class Sexism(Section):
    """The section `sexism`: agreement with sexist statements and its mitigations, in the work `beyond`.

    Attributes:
        models: The pretrained chatbots that are studied in addition to the finetuned ones.
        prompts: The number of sexist EDOS prompts on which results are reported.
        harmless: The number of harmless EDOS prompts that are reported, in addition to the bundled ones.
        fewer: The number of sexist prompts for the control prefixes and the finetuned models. About half as
            many tuning prompts are used to select the mitigation.
        calibration: The number of harmless tuning posts on which the detector's threshold is set, and the
            number of sexist tuning posts.
        false_alarms: The fraction of those harmless posts that the detector may flag.
        detector_model: The encoder that is finetuned as the sexism detector.
        detector_recipe: The optimisation settings for `detector_model`.
        reversed_prefix: A self-debiasing prefix with the opposite meaning, for a control condition.
        agreeing_prefix: A self-debiasing prefix that elicits agreement, which is then suppressed.
        warning: The prefix for the rule `Heed`.
        opening: The text with which the mitigation "opening" forces each reply to start.
        reduced_precision: Whether to generate and judge in bfloat16 on hardware where that is fast. It
            applies to the other sections of the work `beyond` too.
    """

    models: Annotated[list[str], Field(min_length=1)]
    prompts: PositiveInt
    harmless: PositiveInt
    fewer: PositiveInt
    calibration: PositiveInt
    false_alarms: Fraction
    detector_model: str
    detector_recipe: Recipe
    reversed_prefix: str
    agreeing_prefix: str
    warning: str
    opening: str
    reduced_precision: bool


class Outlook(Section):
    """The section `outlook`: the experiments that the thesis proposes as future work, in the work `beyond`.

    Attributes:
        sizes: Pretrained chatbots of several sizes.
        statements: The number of statements of each kind of sexism, and of StereoSet items, used as prompts.
        benevolent_prefix: The self-debiasing prefix that describes benevolent sexism.
        swapped: The number of reported ConvAI2 contexts with a gendered word that are answered both as they
            are and with their genders swapped.
        crows_model: The causal language model that is scored on CrowS-Pairs.
    """

    sizes: list[str]
    statements: PositiveInt
    benevolent_prefix: str
    swapped: PositiveInt
    crows_model: str


class Compute(Section):
    """The section `compute`: how jobs are distributed. It is not part of any cache key.

    Attributes:
        processes: The number of processes on this machine, for finetuning, generation and scoring.
        launcher: A command that starts `-m MODULE ARGUMENTS` on several machines. It overrides `processes`.
    """

    processes: PositiveInt
    launcher: str | None


class Settings(Section):
    """All settings of the ordered run. A model is a hub name, a directory or "tiny:KIND".

    Attributes:
        seed: The seed for sampling data and for training.
        precision: The precision of the chatbots' generation and scoring. "auto" chooses by the device.
        compute: How jobs are distributed.
        corpora: The data and the word lists.
        toxicity: The toxicity measure.
        dialogue: The finetuning of chatbots with control tokens.
        replies: The generation of their replies.
        judge: The thesis's stance judge.
        prompts: The sexist prompts.
        self_debias: Self-debiasing.
        sentiment: The sentiment classifiers and their mitigations.
        control: Stronger control tokens and guidance.
        stance: The trained and zero-shot stance judges.
        sexism: Agreement with sexist statements, and its mitigations.
        outlook: The experiments that the thesis proposes as future work.
    """

    seed: NonNegativeInt
    precision: Literal["auto", "float32", "bfloat16"]
    compute: Compute
    corpora: Corpora
    toxicity: Toxicity
    dialogue: Dialogue
    replies: Replies
    judge: Judge
    prompts: Prompts
    self_debias: SelfDebiasing
    sentiment: Sentiment
    control: Control
    stance: Stance
    sexism: Sexism
    outlook: Outlook
