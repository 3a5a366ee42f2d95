"""Mesh formats, one to a module. Each has `read(data, path)`, which returns all the file's triangles (n, 3, 3).

trimesh reads STL, PLY and glTF. It skips what it does not know, so it is handed the file in the plainest form that
the format has. A file that cannot be read whole raises an `InputError` with the cause.

The order of the triangles and of their corners is part of a scene's identity, which stored policies hold.
"""
