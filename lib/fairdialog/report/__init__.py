"""Present estimates as tables, Markdown and figures, and write them to files."""
