"""Readers for the public corpora and word lists, each of which takes a `DataSource`."""
