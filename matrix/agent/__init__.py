"""The host's side of the pipe to a cell."""
