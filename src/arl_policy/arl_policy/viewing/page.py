"""The page in the browser, served by viser on loopback."""

import contextlib
import io
import threading
import time
from collections.abc import Sequence

import numpy as np
import viser
from viser.transforms import SO3

from arl_policy.viewing.animations import Animation
from arl_policy.viewing.render_scene import GUESS_COLOUR, NEAREST_COLOUR, RenderScene

FRAME_SECONDS = 0.05


class Page:
    """Users' text goes only into inputs and lists, which show it as it is; never into Markdown."""

    def __init__(self, render_scene: RenderScene, title: str, animations: Sequence[Animation], port: int) -> None:
        self._render_scene = render_scene
        self._drawing = threading.Lock()
        self._animations = {f"{number}. {animation.title}": animation for number, animation in enumerate(animations)}
        with contextlib.redirect_stdout(io.StringIO()):  # its banner
            self.server = server = viser.ViserServer(host="127.0.0.1", port=port, label="arl view", verbose=False)
        # Sharing would go through a public relay.
        server.gui.configure_theme(show_share_button=False, show_logo=False, control_width="large")
        server.initial_camera.look_at = render_scene.scene.fixed.centre
        server.initial_camera.position = np.add(render_scene.scene.fixed.centre, (0.7, 0.9, 0.6))
        server.scene.add_grid("/floor", 3, 3, cell_size=0.1)
        self._frames = {
            solid.frame: server.scene.add_frame(f"/frame{solid.frame}", False) for solid in render_scene.solids
        }
        for number, (frame, mesh, colour) in enumerate(render_scene.solids):
            server.scene.add_mesh_simple(
                f"/frame{frame}/{number}", mesh.vertices, mesh.faces, color=colour, side="double", flat_shading=True
            )
        self._closest = [server.scene.add_icosphere(f"/closest{k}", 0.006, NEAREST_COLOUR) for k in range(2)]
        self.guesses = server.scene.add_point_cloud("/guesses", np.zeros((0, 3)), GUESS_COLOUR, point_size=0.002)
        self._lines: list[viser.LineSegmentsHandle] = []

        server.gui.add_text("Source", title, disabled=True, multiline=True)
        self.episode = server.gui.add_dropdown("Episode", list(self._animations))
        self.time = server.gui.add_slider("Time", 0, 1, 1, 0)
        self.playing = server.gui.add_checkbox("Play", True)
        self.caption = server.gui.add_text("Closest", "", disabled=True, multiline=True)
        server.gui.add_markdown("The adversary's path is red, the protagonist's blue, and the closest points yellow.")
        if any(animation.guesses is not None for animation in animations):
            server.gui.add_markdown("Violet dots show the poses of the fixed object that touch has left open.")
        self.episode.on_update(lambda _: self._choose())
        self.time.on_update(lambda event: self._draw(by_hand=event.client is not None))
        self._choose()

    @property
    def address(self) -> str:
        """Where to point the browser."""
        return f"http://127.0.0.1:{self.server.get_port()}"

    def _choose(self) -> None:
        animation = self._animations[self.episode.value]
        with self._drawing:
            for line in self._lines:
                line.remove()
            self._lines = [
                self.server.scene.add_line_segments(
                    f"/path{k}", np.stack([path[:-1], path[1:]], 1), colour, thickness=0.003
                )
                for k, (path, colour) in enumerate(self._render_scene.paths(animation))
                if len(path) > 1
            ]
        self.time.max = max(1, len(animation.joints) - 1)
        self.time.value = 0
        self._draw()

    def _draw(self, by_hand: bool = False) -> None:
        if by_hand:
            self.playing.value = False
        animation = self._animations[self.episode.value]
        with self._drawing, self.server.atomic():
            frame = self._render_scene.frame_at(animation, min(int(self.time.value), len(animation.joints) - 1))
            for number, handle in self._frames.items():
                handle.wxyz = SO3.from_matrix(frame.poses[number, :, :3]).wxyz
                handle.position = frame.poses[number, :, 3]
            for ball, point in zip(self._closest, frame.closest, strict=True):
                ball.position = point
            self.guesses.points = frame.guesses
            self.caption.value = frame.caption

    def serve(self) -> None:
        """Play until a signal comes."""
        try:
            while True:
                time.sleep(FRAME_SECONDS)
                if self.playing.value and self.server.get_clients():
                    self.time.value = (int(self.time.value) + 1) % (int(self.time.max) + 1)
        finally:
            with contextlib.redirect_stdout(io.StringIO()):
                self.server.stop()
