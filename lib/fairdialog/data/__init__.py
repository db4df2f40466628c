"""Data access: public corpora, users' files, bundled probes, splits, digests and output files."""
