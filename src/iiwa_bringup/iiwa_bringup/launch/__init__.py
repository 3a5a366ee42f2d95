"""The processes of a graph, and the programs that start them. `iiwa_bringup.graph` puts them together."""
