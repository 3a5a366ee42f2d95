"""The arm's model, and the timing of its moves."""
