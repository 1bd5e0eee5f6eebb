"""Making strings that test a constraint, and other ways to write a schema. Nothing here knows of a server."""
