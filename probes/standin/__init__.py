"""A worker with no GPU, behind the release's own API server, scheduler and grammar code."""
