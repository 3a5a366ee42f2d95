"""Judging a policy: its episodes, a planner's beside them, and the table of trials."""
