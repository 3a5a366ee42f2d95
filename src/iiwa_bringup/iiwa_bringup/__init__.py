"""The robot's side: an arm with its guards, trials on it, and the graphs of nodes with the two ways to start them."""
