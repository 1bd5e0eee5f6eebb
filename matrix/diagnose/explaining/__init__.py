"""From each error in a text to its finding."""
