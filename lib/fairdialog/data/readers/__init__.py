"""Parsers for the file formats and column layouts of users' own data."""
