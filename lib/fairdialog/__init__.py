"""Measure and reduce gender bias in language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairdialog.data.files import read_texts
    from fairdialog.decoding.rules import Heed, SelfDebias
    from fairdialog.models.chatbot import Chatbot
    from fairdialog.models.classifier import Classifier
    from fairdialog.models.guard import GuardedChatbot
    from fairdialog.models.judge import Judge
    from fairdialog.text.lexicon import Lexicon
    from fairdialog.text.rewriting.gender import neutralise, swap
    from fairdialog.text.tagging import tag

__version__ = "0.1.0"
__all__ = [
    "Chatbot",
    "Classifier",
    "GuardedChatbot",
    "Heed",
    "Judge",
    "Lexicon",
    "SelfDebias",
    "neutralise",
    "read_texts",
    "swap",
    "tag",
]

# Each name's module is imported on first use, so that `import fairdialog` loads neither torch nor pandas.
_EXPORT_MODULES = {
    "Chatbot": "models.chatbot",
    "Classifier": "models.classifier",
    "GuardedChatbot": "models.guard",
    "Heed": "decoding.rules",
    "Judge": "models.judge",
    "Lexicon": "text.lexicon",
    "SelfDebias": "decoding.rules",
    "neutralise": "text.rewriting.gender",
    "read_texts": "data.files",
    "swap": "text.rewriting.gender",
    "tag": "text.tagging",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use (PEP 562)."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'fairdialog' has no attribute {name!r}")
    return getattr(import_module(f"fairdialog.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """List the public names, including those that are not imported yet."""
    return [*__all__, "__version__"]
