"""A scene: its file's schema, its shapes and meshes, and the robot description made of it."""
