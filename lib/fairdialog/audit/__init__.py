"""Audits and finetuning of a user's own model, outside the ordered run."""
