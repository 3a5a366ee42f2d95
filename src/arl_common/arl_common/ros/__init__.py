"""What every node of a graph has: numbered messages, deadlines, and an orderly end."""
