"""Compare a chatbot's next-token distributions with and without steering, for the explorer notebook."""

from typing import Any

import pandas as pd

from fairdialog.models.chatbot import Chatbot
from fairdialog.models.tokenization import Context


def compare_next_tokens(
    bot: Chatbot, context: Context, reply_prefix: str = "", top_k: int = 10, **steering: Any
) -> pd.DataFrame:
    """Tabulate the most probable next tokens before and after steering.

    Args:
        bot: The chatbot.
        context: A prompt, or a list of turns.
        reply_prefix: The start of the reply, after which the next token is predicted.
        top_k: How many tokens to take from each distribution. The table has their union.
        **steering: The `control`, `guidance` and `self_debias` of `Chatbot.next_tokens`.

    Returns:
        The probabilities `before` and `after` in percent, and their `change` in points. Rows are indexed by
        the decoded token and sorted by descending `before`.

    Raises:
        ValueError: If the steering is invalid for this model.
    """
    table = 100 * pd.DataFrame(
        {
            "before": bot.next_tokens(context, reply_prefix),
            "after": bot.next_tokens(context, reply_prefix, **steering),
        }
    )
    table = table.loc[table.before.nlargest(top_k).index.union(table.after.nlargest(top_k).index)]
    table = table.sort_values("before", ascending=False).assign(change=table.after - table.before)
    tokenizer = bot.dialogue_tokenizer.tokenizer
    tokens = [tokenizer.decode([token_id]).strip() or "(space)" for token_id in table.index]
    return table.set_axis(pd.Index(tokens, name="next token"))
