"""Expressions over characters, and the readers that make them from regexes and grammars."""
