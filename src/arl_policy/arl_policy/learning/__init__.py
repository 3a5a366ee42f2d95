"""Learners, their networks and replay. They know Gymnasium spaces and nothing of arms."""
