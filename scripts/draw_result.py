"""Draws the README's picture: python scripts/draw_result.py docs/result.png"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import hw_flow
from hw_flow.reports.page import mask_picture, scene_picture
from hw_flow.scenes import example_scene, read_scene, write_scene

CLOUD_ERROR = 15


def main(output: str) -> None:
    scene = example_scene(256, 192)
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_scene(scene, folder / "scene.tif")
        hw_flow.compress(folder / "scene.tif", folder / "scene.ccsds", cloud_error=CLOUD_ERROR)
        hw_flow.decompress(folder / "scene.ccsds", folder / "back.tif", mask=folder / "mask.tif")
        decoded, mask = (read_scene(folder / file).cube for file in ("back.tif", "mask.tif"))
    error = np.abs(decoded.astype(int) - scene.cube).max(axis=0)
    picture = scene_picture(scene)
    panels = {
        "A generated scene": picture,
        "The clouds that the network finds": mask_picture(picture, mask[0] == 1),
        f"Decoding error: 0 (black) to {error.max()}": error,
    }
    figure = Figure(figsize=(8.1, 2.35), layout="compressed")
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image, cmap="gray", interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(output, dpi=100)
    Image.open(output).convert("RGB").quantize(256).save(output, optimize=True)


if __name__ == "__main__":
    main(sys.argv[1])
