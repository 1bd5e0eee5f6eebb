"""Reading logs and package lists of any size into facts, tracebacks and messages."""
