"""The speed and memory of `balance`, in CPU time on one core.

    python benchmarks/balance.py FOLDER

FOLDER holds 13-band patches as GeoTIFF, all of one size.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import grey_closing
from scipy.signal import convolve2d

from hw_flow.datasets.cloud_score import measure, score_map
from hw_flow.datasets.patch_files import PatchFiles, find_patches
from hw_flow.datasets.scoring import _run, _task
from hw_flow.flow.balance import balance
from hw_flow.scenes import Scene, read_scene
from hw_flow.scenes.rasters import gdal
from hw_flow.tables import write_csv

POPULATION = {(0.001, 0.3): 43_642, (0.301, 0.599): 10_377, (0.6, 1): 5_887}  # the paper's
SEASONS = {"spring": 16_206, "summer": 15_999, "fall": 20_122, "winter": 7_579}


def direct(cube: np.ndarray) -> np.ndarray:
    """The score as SciPy most plainly gives it."""
    b1, b2, b3, b4, b10, b11 = cube[[0, 1, 2, 3, 10, 11]] / 10000
    snow = (b3 - b11) / np.where(b3 + b11 == 0, 0.001, b3 + b11)
    ramps = (b2, 0.1, 0.5), (b1, 0.1, 0.3), (b1 + b10, 0.15, 0.2), (b2 + b3 + b4, 0.2, 0.8)
    score = np.ones_like(b1)
    for values, low, high in (*ramps, (snow, 0.8, 0.6)):
        score = np.minimum(score, (values - low) / (high - low))
    return convolve2d(grey_closing(score, (5, 5)), np.full((7, 7), 1 / 49), "same").clip(1e-5, 1)


def direct_row(cube: np.ndarray) -> tuple:
    scores = direct(cube)
    return scores.mean(), (scores >= 0.2).mean(), cube.mean(axis=(1, 2))


def plain_read(path: Path) -> np.ndarray:
    with gdal() as rasterio, rasterio.open(path) as file:
        return file.read()


def milliseconds(work, items: list) -> float:
    best = np.inf
    for _ in range(5):
        start = time.process_time()
        for item in items:
            work(item)
        best = min(best, time.process_time() - start)
    return 1000 * best / len(items)


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scoring(folder: Path) -> None:
    tasks = [_task(folder, PatchFiles(each.path), {}) for each in find_patches(folder, Path())[0]]
    for count in (100, 2000):
        for number in range(count):
            _run([tasks[number % len(tasks)]])
        print(f"peak memory after {count:5,} more patches: {peak_mib():.0f} MiB")
    tasks = tasks[:20]
    scenes = [read_scene(folder / task.files.path) for task in tasks]

    def fresh(scene: Scene) -> Scene:  # with nothing cached
        return Scene(scene.cube, scene.band_names, scene.scale, scene.offset)

    cases = {
        "score map": (scenes, lambda s: score_map(fresh(s)), lambda s: direct(s.cube)),
        "with its means": (
            scenes,
            lambda s: measure(iter([(fresh(s), slice(None))])),
            lambda s: direct_row(s.cube),
        ),
        "from the file": (
            tasks,
            lambda task: _run([task]),
            lambda task: direct_row(plain_read(folder / task.files.path)),
        ),
    }
    for name, (items, ours, theirs) in cases.items():
        fast, slow = milliseconds(ours, items), milliseconds(theirs, items)
        print(f"{name:16}{fast:6.2f} ms, SciPy {slow:6.2f} ms: {slow / fast:.1f} times")


def analysis(folder: Path) -> None:
    random = np.random.default_rng(0)
    scores = np.concatenate([random.uniform(*span, count) for span, count in POPULATION.items()])
    seasons = random.permutation(np.repeat(list(SEASONS), list(SEASONS.values()))).tolist()
    entropies = 3.4 + 0.35 * scores + random.normal(0, 0.1, len(scores))
    rows = zip(map(str, range(len(scores))), scores, entropies, seasons, strict=True)
    write_csv(folder / "patches.csv", ("path", "mean_score", "entropy", "season"), rows)
    start = time.process_time()
    result = balance(folder / "patches.csv", folder / "out")
    print(f"the paper's population, from table to report: {time.process_time() - start:.1f} s")
    for row in result.class_balance:
        print(f"{row.method:10}chi-square {row.chi_square_mean:8.2f}, rejected {row.rejected}")


if __name__ == "__main__":
    scoring(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        analysis(Path(scratch))
