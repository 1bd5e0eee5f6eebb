"""What the records say: of a release, of a change, and of which backend is best. Each is decided here alone."""
