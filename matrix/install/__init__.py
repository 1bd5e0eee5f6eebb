"""From a selection to installed cells: resolving, the candidate installs, and the runners."""
