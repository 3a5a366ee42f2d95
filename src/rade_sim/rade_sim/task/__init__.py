"""The task: a world's state, observations, rewards, endings, pose error, the shield and the monitor."""
