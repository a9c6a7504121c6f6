import csv
from pathlib import Path

import pytest

from hw_flow.datasets.examples import fingerprint
from hw_flow.errors import InputError
from hw_flow.flow import compare_quantizers as comparing
from hw_flow.flow import cross_validate as validating
from hw_flow.networks.storage import load_model
from hw_flow.scenes import example_cloud_mask, example_scene, write_mask, write_scene

RECIPE = """
input = {bands = ["B2", "B11"], full_scale = [0.8, 0.8]}
network = {channels = [6], stem_kernel = 1, bottlenecks = 0}
quantizer = {name = "lsq", per_channel = true, sparsity = 0.2}
training = {float_steps = 20, steps = 6, batch = 4, crop = 16, learning_rate = 0.05}
generated = {veil = 0.2, roofs = 0.2}
"""
SPLITS = ["train", "train", "train", "val", "test", "test"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A recipe, and two folders. Each group has a scene in both."""
    folder = tmp_path_factory.mktemp("study")
    for part, name in enumerate("ab"):
        rows = ["path,label_path,group,split"]
        for group, split in enumerate(SPLITS):
            seed = 2 * group + part
            scene = example_scene(32, 32, seed)
            write_scene(scene, folder / name / f"{seed}.tif")
            write_mask(example_cloud_mask(32, 32, seed), scene, folder / name / f"{seed}.label.tif")
            rows.append(f"{seed}.tif,{seed}.label.tif,<g{group}>,{split}")
        (folder / name / "index.csv").write_text("\n".join(rows))
    (folder / "tiny.toml").write_text(RECIPE)
    return folder / "tiny.toml", [folder / "a", folder / "b"]


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr("hw_flow.parallel._worth_processes", lambda *_: False)


def test_each_group_is_scored_once_by_a_model_that_never_saw_it(study, tmp_path, in_this_process):
    result = validating.cross_validate(*study, tmp_path / "out", folds=2)
    assert sorted(result.folds[0] + result.folds[1]) == [f"<g{group}>" for group in range(4)]
    for number, left_out in enumerate(result.folds, 1):
        trained_on = [seed for seed in range(8) if f"<g{seed // 2}>" not in left_out]
        seen = load_model(tmp_path / f"out/fold-{number}.safetensors").seen
        assert seen == {fingerprint(example_scene(32, 32, seed)) for seed in trained_on}
    [row] = result.rows
    assert (row.scenes, row.groups, row.pixels) == (8, 4, 8 * 32 * 32)
    assert row.auc > 0.7
    assert row.iou_interval[0] < row.scores[0].iou < row.iou_interval[1]
    assert row.worst.scene in result.report.read_text()
    with (tmp_path / "out/groups.csv").open() as file:
        groups = list(csv.DictReader(file))
    hits, positives = (sum(int(each[key]) for each in groups) for key in ("hits", "positives"))
    assert hits / positives == row.scores[0].tpr


def test_quantizers_share_one_parent_and_are_compared_with_it(study, tmp_path, in_this_process):
    names = ["binary", "lsq:sparsity=0.5"]
    result = comparing.compare_quantizers(*study, tmp_path / "out", quantizers=names, seeds=[0, 1])
    rows = {row.quantizer: row for row in result.rows}
    parent = rows.pop("float parent")
    assert (set(rows), parent.scenes, parent.change_interval) == (set(names), 6, (0, 0))
    for row in rows.values():
        assert len(set(row.seed_ious)) == 2
        assert row.change == pytest.approx(sum(row.seed_ious) / 2 - parent.iou)
        assert row.change_interval[0] <= row.change <= row.change_interval[1]
    recipe = load_model(tmp_path / "out/lsq-sparsity-0-5-1.safetensors").recipe
    assert (recipe.quantizer.sparsity, recipe.quantizer.per_channel) == (0.5, True)
    assert "lsq:sparsity=0.5" in result.report.read_text()
    start = tmp_path / "out/float.safetensors"
    again = comparing.compare_quantizers(
        *study, tmp_path / "again", quantizers=names[:1], seeds=[1], start=start
    )
    assert {row.iou for row in again.rows} == {parent.iou, rows["binary"].seed_ious[1]}


def test_a_study_that_cannot_run_is_refused_before_any_training(study, tmp_path):
    compare, validate = comparing.compare_quantizers, validating.cross_validate
    for verb, options, message in [
        (validate, {"folds": 5}, "from 2 to the 4 groups"),
        (validate, {"fpr": 2}, "between 0 and 1"),
        (compare, {"quantizers": ["twm"]}, "one of .*twn.*not .twm"),
        (compare, {"quantizers": ["twn:sparsity=0.5"]}, "twn does not take the option sparsity"),
        (compare, {"quantizers": ["float"]}, "always scored"),
        (compare, {"seeds": []}, "at least one"),
        (compare, {"start": "unet-float"}, "must have the recipe's input"),
    ]:
        with pytest.raises(InputError, match=message):
            verb(*study, tmp_path / "out", **options)
    with pytest.raises(InputError, match="recipe of a head"):
        validate("fires", study[1], tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_dask_workers_give_the_same_comparison(study, tmp_path, monkeypatch):
    monkeypatch.chdir(study[0].parent)
    monkeypatch.setattr("hw_flow.parallel._worth_processes", lambda *_: True)
    assert validating.cross_validate(*study, tmp_path / "folds", folds=2).rows[0].scenes == 8
    options = {"quantizers": ["twn"], "seeds": [0, 1]}
    on_dask = comparing.compare_quantizers("tiny.toml", ["a", Path("b")], tmp_path / "a", **options)
    monkeypatch.setattr("hw_flow.parallel._worth_processes", lambda *_: False)
    here = comparing.compare_quantizers(*study, tmp_path / "b", **options)
    assert [row.iou for row in on_dask.rows] == pytest.approx([r.iou for r in here.rows], abs=0.02)
