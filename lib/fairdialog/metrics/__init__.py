"""Pure functions from records to estimates with intervals."""
