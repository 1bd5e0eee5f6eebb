"""The report as text: for a terminal, GitHub, programs and a page's scripts."""
