"""Taking a run to its end: the trainer, its metrics, and what it tells the user."""
