"""Lexicons, gender tagging, rewriting and cleaning of text. This package does not import torch."""
