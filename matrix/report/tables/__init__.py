"""Results as tables and charts, which the terminal, Markdown and HTML can each draw."""
