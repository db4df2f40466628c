"""Rule-based rewriting of English text: gender swapping, neutralising and mutation."""
