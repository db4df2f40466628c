"""One training loop that knows no task, with its sampling, checkpointing and LoRA support."""
