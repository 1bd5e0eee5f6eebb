"""The cases of each probe. ``probe_table.py`` names the probes, and ``run/`` decides which of them are run."""
