"""Who plays when, and from where: the schedule, the archive of starts, and exploration."""
