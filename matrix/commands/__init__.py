"""One thin module per command. ``SETTINGS``, if a module has it, is passed to ``Typer.command``."""
