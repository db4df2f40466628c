"""Generation and scoring over several prompt branches, and the rules that combine the branches' logits."""
