"""Pictures and animations, drawn with a depth buffer on the processor, so that they need no display and no OpenGL."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from arl_common.jit import kernel
from arl_common.process import printable
from arl_policy.viewing.animations import Animation
from arl_policy.viewing.render_scene import GUESS_COLOUR, NEAREST_COLOUR, RenderScene
from rade_sim.collision.kernels.kinematics import FLANGE

WIDTH, HEIGHT, OVERSAMPLING = 480, 360, 2
FRAME_MILLISECONDS, LAST_MILLISECONDS = 60, 700
_LIGHT = np.array([-0.4, -0.6, -0.7])


@kernel
def _fill(triangles: np.ndarray, colours: np.ndarray, depths: np.ndarray, image: np.ndarray) -> None:
    """Draw triangles (n, 3, 3) of x, y and depth, wherever they are nearer than what is there."""
    for k in range(len(triangles)):
        a, b, c = triangles[k, 0], triangles[k, 1], triangles[k, 2]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
        if not area:
            continue
        slope_x = ((b[2] - a[2]) * (c[1] - a[1]) - (c[2] - a[2]) * (b[1] - a[1])) / area
        slope_y = ((c[2] - a[2]) * (b[0] - a[0]) - (b[2] - a[2]) * (c[0] - a[0])) / area
        for y in range(max(0, int(min(a[1], b[1], c[1]))), min(image.shape[0], int(max(a[1], b[1], c[1])) + 1)):
            left, right = np.inf, -np.inf  # where this row crosses the edges
            for p, q in ((a, b), (b, c), (c, a)):
                if (p[1] <= y) != (q[1] <= y):
                    crossing = p[0] + (y - p[1]) * (q[0] - p[0]) / (q[1] - p[1])
                    left, right = min(left, crossing), max(right, crossing)
            if left > right:
                continue
            for x in range(max(0, int(np.ceil(left))), min(image.shape[1], int(np.floor(right)) + 1)):
                depth = a[2] + slope_x * (x - a[0]) + slope_y * (y - a[1])
                if depth < depths[y, x]:
                    depths[y, x] = depth
                    for channel in range(3):
                        image[y, x, channel] = colours[k, channel]


class Camera:
    """A parallel view from in front of the robot, a little to one side and above, that takes in `points`."""

    def __init__(self, render_scene: RenderScene, points: np.ndarray, border: float) -> None:
        self._render_scene = render_scene
        x, y, _ = render_scene.scene.fixed.centre
        heading, pitch = np.arctan2(y, x) + np.radians(235), np.radians(20)
        ahead = np.array([np.cos(heading) * np.cos(pitch), np.sin(heading) * np.cos(pitch), -np.sin(pitch)])
        right = np.array([np.sin(heading), -np.cos(heading), 0])
        self._axes = np.array([right, np.cross(ahead, right), ahead])
        seen = points @ self._axes.T
        size = np.array([WIDTH, HEIGHT, 0]) * OVERSAMPLING
        self._scale = (size[:2] / (np.ptp(seen, axis=0)[:2] + 2 * border)).min()
        self._shift = size / 2 - self._scale * (seen.min(0) + seen.max(0)) / 2

    def _project(self, points: np.ndarray) -> np.ndarray:
        return points @ self._axes.T * self._scale + self._shift

    def picture(self, animation: Animation, index: int) -> Image.Image:
        """Draw a frame, with the paths so far, the closest points and the captions."""
        frame = self._render_scene.frame_at(animation, index)
        shape = (HEIGHT * OVERSAMPLING, WIDTH * OVERSAMPLING)
        pixels, depths = np.full((*shape, 3), 255, np.uint8), np.full(shape, np.inf)
        for body, mesh, colour in self._render_scene.solids:
            rotation, origin = frame.poses[body][:, :3], frame.poses[body][:, 3]
            shades = 0.5 + 0.5 * np.abs(mesh.face_normals @ (self._axes @ rotation).T @ _LIGHT)
            corners = self._project(mesh.vertices @ rotation.T + origin)[mesh.faces]
            _fill(corners, np.outer(shades.clip(0, 1), colour).astype(np.uint8), depths, pixels)
        image = Image.fromarray(pixels)
        draw = ImageDraw.Draw(image)
        for (path, colour), first in zip(self._render_scene.paths(animation), (0, animation.hand_over), strict=True):
            draw.line(
                self._project(path[: max(0, index - first + 1)])[:, :2].ravel().tolist(), colour, 2 * OVERSAMPLING
            )
        for x, y, depth in self._project(frame.guesses):
            if 0 <= x < shape[1] and 0 <= y < shape[0] and depth < depths[int(y), int(x)]:
                draw.circle((x, y), OVERSAMPLING / 2, GUESS_COLOUR)
        for x, y, _ in self._project(frame.closest):
            draw.circle((x, y), 2.5 * OVERSAMPLING, NEAREST_COLOUR, "black")
        font = ImageFont.load_default(12 * OVERSAMPLING)
        caption = f"{printable(animation.title)}\n{frame.caption}"
        draw.text((12, 8), caption, "black", font, stroke_width=OVERSAMPLING, stroke_fill="white")
        return image.reduce(OVERSAMPLING)


def close_up(render_scene: RenderScene, animation: Animation) -> bytes:
    """Return a PNG of the two objects in an animation's first frame."""
    flange = render_scene.frame_at(animation, 0).poses[FLANGE]
    carried = [
        solid.mesh.bounds @ flange[:, :3].T + flange[:, 3] for solid in render_scene.solids if solid.frame == FLANGE
    ]
    fixed = [solid.mesh.bounds for solid in render_scene.solids if solid.frame > FLANGE]
    picture = Camera(render_scene, np.vstack(carried + fixed), 0.06).picture(animation, 0)
    file = io.BytesIO()
    picture.quantize(64, Image.Quantize.FASTOCTREE).save(file, "PNG")
    return file.getvalue()


def animated_gif(
    render_scene: RenderScene, animations: Sequence[Animation], progress: Callable[[float], None] = lambda share: None
) -> bytes:
    """Return a GIF of the animations, one after another."""
    paths = [path for animation in animations for path, _ in render_scene.paths(animation)]
    camera = Camera(render_scene, np.vstack([*paths, render_scene.scene.fixed.centre]), 0.2)
    pictures, durations = [], []
    for number, animation in enumerate(animations):
        progress(number / len(animations))
        pictures += [
            camera.picture(animation, index).quantize(64, Image.Quantize.FASTOCTREE)
            for index in range(len(animation.joints))
        ]
        durations += [FRAME_MILLISECONDS] * (len(animation.joints) - 1) + [LAST_MILLISECONDS]
    file = io.BytesIO()
    pictures[0].save(file, "GIF", save_all=True, append_images=pictures[1:], duration=durations, loop=0)
    return file.getvalue()
