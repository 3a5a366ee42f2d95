"""A scene or a Gymnasium environment, as the batch of worlds that the schedule plays in."""
