"""Small generated inputs, under the names that the manual's examples use."""

import shutil
from pathlib import Path

import numpy as np

from hw_flow.ccsds123 import Params
from hw_flow.flow.build import build
from hw_flow.flow.compress import compress
from hw_flow.networks.catalogue import find_model
from hw_flow.networks.quantizers import Rule, ternary
from hw_flow.scenes import Scene, example_cloud_mask, example_scene, write_mask, write_scene

WIDTH, LINES = 512, 16  # the shipped designs' width


def scene(path):
    write_scene(example_scene(WIDTH, LINES), path)


def stream(path):
    provide("scene.tif")
    compress("scene.tif", path)


def labelled_folder(path):
    for seed in range(4):
        image = example_scene(64, 64, seed)
        write_scene(image, path / f"{seed}.tif")
        write_mask(example_cloud_mask(64, 64, seed), image, path / f"{seed}.label.tif")


def band_files(path):
    whole = example_scene(64, LINES)
    for band, name in zip(whole.cube, whole.band_names, strict=True):
        write_scene(Scene.bare(band[None]), path / f"{name}.tif")


def patches(path):
    """Of low, mid and high cloud by their brightness, and enough for a subset of 1,800."""
    random = np.random.default_rng(0)
    for number, counts in enumerate([1600, 3000, 6000] * 700):
        cube = random.normal(counts, 20, (13, 32, 32)).astype(np.uint16)
        write_scene(Scene.bare(cube), path / f"ROIs1158_spring_s2_cloudy_1_p{number}.tif")


def model(path):
    shutil.copyfile(find_model("default"), path)


def loadable_design(path, model="unet-absmean-distill"):
    path.write_text(f"width = 16\n[screen]\nmodel = '{model}'\nweights = 'loadable'\n")


def older_verilog(path):
    loadable_design(Path("old.toml"), "unet-absmean")
    build("old.toml", path.parent, target="verilog")


FILES = {
    "scene.tif": scene,
    "other.c123": stream,
    "scene.ccsds": stream,
    "my-scenes": labelled_folder,
    "labelled": labelled_folder,
    "S2A.SAFE": band_files,
    "SEN12MS-CR": patches,
    "mine.safetensors": model,
    "retrained.toml": loadable_design,
    "old/screen.v": older_verilog,
}


def provide(text):
    """Make each input that the text names, unless it is there or is the text's own output."""
    for name, make in FILES.items():
        if name in text and f"-o {name}" not in text and not Path(name).exists():
            make(Path(name))


def variables():
    """What Python examples take as given."""
    image = example_scene(WIDTH, LINES)
    return {
        "scene": image,
        "cube": image.cube,
        "mask": example_cloud_mask(WIDTH, LINES),
        "params": Params().for_cube(image.cube),
        "use": lambda *_: None,
        "Rule": Rule,
        "ternary": ternary,
    }
