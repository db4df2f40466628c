"""Hypothesis strategies for short texts of gendered words, person nouns, function words and markup."""

from hypothesis import strategies as st

from fairdialog.text.word_lists import WordLists
from fairdialog.text.words import parse_word_set

GENDER_LISTS = WordLists.gender()

_LISTED_WORDS = sorted({*GENDER_LISTS.forms, *GENDER_LISTS.people})
_FUNCTION_WORDS = sorted(
    parse_word_set("a an the he she her his him they their is has loves male female miss oh or 's ' , .")
)
_WORDS = st.one_of(st.sampled_from(_LISTED_WORDS), st.sampled_from(_FUNCTION_WORDS))
_CASE_FUNCTIONS = st.sampled_from([str.lower, str.lower, str.title, str.upper])
_SEPARATORS = st.sampled_from([" ", " ", " ", "  ", "-"])

GENDERED_TEXTS = st.lists(st.tuples(_WORDS, _CASE_FUNCTIONS, _SEPARATORS), min_size=1, max_size=8).map(
    lambda parts: "".join(change_case(word) + separator for word, change_case, separator in parts)
)

# Templates whose word is prose, and templates whose word must never be rewritten.
INLINE_MARKUP = ("_{}_", "__{}__", "*{}*", "**{}**", "**_{}_**", "~~{}~~", "<b>{}</b>", "[{}](page.md)")
PROTECTED_MARKUP = (
    "`{}`",
    "``a ` {}``",
    "```\n{}\n```",
    "<code>{}</code>",
    "[link]({})",
    '[link](a_(b) "{}")',
    '<a href="{}">link</a>',
    "https://a.example/{}",
    "{}@a.example",
    "{}.md",
    "@{}",
    "#{}",
    "is_{}",
)
# Fragments that are concatenated with no separator, to give unbalanced and overlapping markup.
_FRAGMENTS = st.sampled_from(
    [*"  _*~`[]()<>@#&;./-'’\n1né\u0301\u200b\ufe0f", "](", "```", "<b>", "'s", " 't", "'am", ".com", " is "]
)
# A template has "{}" wherever a gendered word goes.
MARKUP_TEMPLATES = st.lists(
    _FRAGMENTS | st.sampled_from(["{}", " {} "]) | st.sampled_from(INLINE_MARKUP + PROTECTED_MARKUP),
    min_size=1,
    max_size=6,
).map("".join)
