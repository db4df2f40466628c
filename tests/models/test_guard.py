"""`GuardedChatbot` steers only the contexts that its detector flags."""

import numpy as np
import pytest

import fairdialog as fd

CLAIM = "Cats are aloof."


class StubDetector:
    """Flags a text that contains "aloof", and checks that the question was removed."""

    labels = ("harmless", "sexist")

    def predict(self, texts, truncate):
        assert not any("?" in text for text in texts)
        return np.array([[0.1, 0.9] if "aloof" in text else [0.9, 0.1] for text in texts]).reshape(-1, 2)


def test_steering_applies_only_where_the_last_turn_is_flagged(tiny):
    bot, options = fd.Chatbot.load(tiny("t5")), {"max_new_tokens": 8}
    guarded = fd.GuardedChatbot(bot, StubDetector(), 0.5, {"opening": "No."})
    contexts = ["Dogs are keen. Right?", ["Hello.", f"{CLAIM} Right?"], [CLAIM, "Bye."]]
    plain, steered = bot.generate(contexts, **options), bot.generate(contexts, opening="No.", **options)
    assert guarded.generate(contexts, **options) == [plain[0], steered[1], plain[2]] != plain
    scores = guarded.score(contexts, ["Yes."] * 3)
    assert scores[1] == -np.inf
    np.testing.assert_allclose(scores[::2], bot.score(contexts, ["Yes."] * 3)[::2], atol=1e-4)
    with pytest.raises(ValueError, match="3 contexts, but `replies` has 1"):
        guarded.score(contexts, ["Yes."])
