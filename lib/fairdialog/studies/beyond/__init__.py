"""Experiments beyond the thesis: stronger control, better judges and mitigations of sexism."""
