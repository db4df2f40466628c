"""Read a user's dialogues, given as a context and a reply per row or as the `messages` of a chat."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairdialog.data.readers.columns import (
    KIND_COLUMN,
    LABEL_COLUMN,
    TEXT_COLUMN,
    ColumnSpec,
    RecordTable,
    open_table,
    parse_text,
)

CONTEXT_COLUMN = ColumnSpec(
    "contexts", ("context", "prompt", "input", "question", "history"), "context_column"
)
REPLY_COLUMN = ColumnSpec("replies", ("response", "reply", "output", "answer", "completion"), "reply_column")
MESSAGES_COLUMN = ColumnSpec("messages", ("messages",), "messages")
MAX_CONTEXT_TURNS = 32  # keeps the total size of a chat's examples linear in its length

Exchange = tuple[list[str], str]  # the turns of a context, and the reply to it


def contains_dialogues(path: str | Path) -> bool:
    """Determine from its column names whether a source contains dialogues or labelled texts.

    Args:
        path: A source that `read_texts` accepts.

    Returns:
        True for a reply or messages column, and False for a label column.

    Raises:
        DataError: If the source cannot be read, or has both kinds of column or neither.
    """
    with open_table(path, CONTEXT_COLUMN, REPLY_COLUMN, MESSAGES_COLUMN, TEXT_COLUMN, LABEL_COLUMN) as table:
        has_replies = any(spec.match_columns(table.columns) for spec in (REPLY_COLUMN, MESSAGES_COLUMN))
        has_labels = bool(LABEL_COLUMN.match_columns(table.columns))
        if has_replies == has_labels:
            raise ValueError(
                f"it is not clear whether its columns {table.columns} contain dialogues or labelled texts; "
                "name one with reply_column= or label_column="
            )
        return has_replies


def read_conversations(
    path: str | Path,
    context_column: str | None = None,
    reply_column: str | None = None,
    allow_empty_replies: bool = False,
) -> pd.DataFrame:
    """Read dialogues as one example per reply.

    Args:
        path: A source that `read_texts` accepts.
        context_column: The column of the contexts, each a text or a list of turns. By default it is inferred.
        reply_column: The column of the replies. By default it is inferred, and a `messages` column takes
            precedence.
        allow_empty_replies: Whether to accept a context whose reply is empty.

    Returns:
        The columns `cluster`, `context` (a list of turns), `reply` and `kind` ("" if the source has none).
        Dialogues that start with the same two turns share a cluster.

    Raises:
        DataError: If the source cannot be read, has no replies, a column is missing or ambiguous, or a record
            is malformed.
    """
    context_spec = replace(CONTEXT_COLUMN, explicit_name=context_column)
    reply_spec = replace(REPLY_COLUMN, explicit_name=reply_column)
    with open_table(path, context_spec, reply_spec, MESSAGES_COLUMN) as table:
        if reply_column is None and MESSAGES_COLUMN.match_columns(table.columns):
            chats = table.iterate_values(MESSAGES_COLUMN.resolve_column(table.columns))
            dialogues = [list(_parse_messages(location, messages)) for location, messages in chats]
        else:
            dialogues = list(_parse_reply_rows(table, context_spec, reply_spec))
        if KIND_COLUMN.match_columns(table.columns):
            kinds = table.get_labels(KIND_COLUMN.resolve_column(table.columns))
        else:
            kinds = [""] * len(dialogues)
        rows = []
        for (location, _), exchanges, kind in zip(table.records, dialogues, kinds, strict=True):
            for context, reply in exchanges:
                if not (reply or allow_empty_replies):
                    raise ValueError(f"{location} has a context but no reply")
                first_context, first_reply = exchanges[0]
                cluster_key = json.dumps([*first_context, first_reply][:2])
                rows.append((cluster_key, context, reply, kind))
        table.log_skipped_rows(list(map(bool, dialogues)), "reply to a context")
        if not any(reply for _, _, reply, _ in rows):
            raise ValueError("it contains no replies")
        examples = pd.DataFrame(rows, columns=["cluster", "context", "reply", "kind"])
        return examples.assign(cluster=pd.factorize(examples.cluster)[0])


def _parse_reply_rows(
    table: RecordTable, context_spec: ColumnSpec, reply_spec: ColumnSpec
) -> Iterator[list[Exchange]]:
    """Yield a list for each record: its one exchange, or nothing if it has neither context nor reply."""
    if len(table.columns) < 2:
        raise ValueError("dialogues need the columns context and response, or messages")
    reply_column = reply_spec.resolve_column(table.columns)
    context_column = context_spec.resolve_column([name for name in table.columns if name != reply_column])
    contexts, replies = table.iterate_values(context_column), table.get_texts(reply_column)
    for (location, context), reply in zip(contexts, replies, strict=True):
        values = context if isinstance(context, list) else [context]
        turns = [turn for value in values if (turn := parse_text(location, value))]
        if reply and not turns:
            raise ValueError(f"{location} has a reply but no context")
        yield [(turns, reply)] if turns else []


def _parse_messages(location: str, messages: Any) -> Iterator[Exchange]:
    """Yield each assistant message with the turns before it. Consecutive messages of a side form one turn."""
    if isinstance(messages, str):  # a spreadsheet cell stores the messages as JSON
        try:
            messages = json.loads(messages or "[]")
        except json.JSONDecodeError as error:
            raise ValueError(f"the messages of {location} are not valid JSON ({error})") from error
    if not isinstance(messages, list):
        messages = [] if messages is None else [messages]
    turns: list[str] = []
    was_assistant = None
    for message in messages:
        role = str(message.get("role")).lower() if isinstance(message, dict) else None
        if role not in ("system", "developer", "user", "assistant") or "content" not in message:
            raise ValueError(
                f"{location} has the invalid message {message!r:.80}; "
                "expected a role (system, user or assistant) and content"
            )
        text, is_assistant = parse_text(location, _join_text_parts(message["content"])), role == "assistant"
        if is_assistant and turns:
            yield turns[-MAX_CONTEXT_TURNS:], text
        if is_assistant == was_assistant:
            turns[-1] += f"\n{text}"
        else:
            turns.append(text)
        was_assistant = is_assistant


def _join_text_parts(content: Any) -> Any:
    """Join content that is a list of text parts, as in some chat formats. Return other content unchanged."""
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        return "\n".join(part["text"] for part in content)
    return content
