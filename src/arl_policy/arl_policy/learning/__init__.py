"""Learners, replay and the schedule. They know Gymnasium spaces and nothing of arms."""
