"""Plumbing that knows no robot: errors, files, caches, processes, settings, and the protocol of episodes."""
