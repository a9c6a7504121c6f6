import hashlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from hw_flow.datasets import find_items, load_examples
from hw_flow.datasets.labels import THICK
from hw_flow.errors import InputError
from hw_flow.networks import loop as loop_module
from hw_flow.networks.catalogue import MODELS_FOLDER
from hw_flow.networks.checkpoint import Checkpoint
from hw_flow.networks.file_format import read_metadata
from hw_flow.networks.recipe import Recipe
from hw_flow.networks.stage import Stage
from hw_flow.networks.storage import load_model, read_tensors
from hw_flow.networks.training import train
from hw_flow.networks.workers import Workers

FROZEN = Path(__file__).parent / "release_0_2/model.safetensors"


def same_weights(first, second):
    first, second = load_model(first).state_dict(), load_model(second).state_dict()
    return all(torch.equal(first[name], second[name]) for name in first)


def with_training(recipe, **changes):
    return recipe.model_copy(update={"training": recipe.training.model_copy(update=changes)})


def interrupt(monkeypatch, at_step, *arguments):
    save, saves = Checkpoint.save, []

    def save_then_die(self, step, *state):
        save(self, step, *state)
        saves.append(step)
        if 10 * len(saves) == at_step:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop_module, "STEPS_PER_CHECKPOINT", 10)
        patch.setattr(Checkpoint, "save", save_then_die)
        with pytest.raises(KeyboardInterrupt):
            train(*arguments)


def test_a_tiny_network_learns_and_leaves_only_its_model(tiny_run):
    assert [(each.split, each.scenes) for each in tiny_run.scores] == [("val", 1), ("test", 1)]
    # Calling everything cloud scores 0.3.
    assert min(each.score.iou for each in tiny_run.scores) > 0.5
    assert list(tiny_run.model.parent.iterdir()) == [tiny_run.model]


@pytest.mark.parametrize("step", [10, 20, 30, 50])
def test_a_resumed_run_ends_with_the_same_weights(
    tiny_recipe, labelled_folder, tiny_run, tmp_path, monkeypatch, step
):
    output = tmp_path / "model.safetensors"
    interrupt(monkeypatch, step, tiny_recipe, labelled_folder, output)
    assert not output.exists()
    assert train(tiny_recipe, labelled_folder, output).resumed_at == step
    assert same_weights(output, tiny_run.model)


def test_another_recipe_does_not_resume(
    tiny_recipe, labelled_folder, tiny_run, tmp_path, monkeypatch
):
    output = tmp_path / "model.safetensors"
    interrupt(monkeypatch, 10, tiny_recipe, labelled_folder, output)
    reseeded = with_training(tiny_recipe, seed=1)
    with pytest.raises(InputError, match="unfinished run of another recipe"):
        train(reseeded, labelled_folder, output)
    assert train(reseeded, labelled_folder, output, force=True).resumed_at == 0
    assert not same_weights(output, tiny_run.model)


def test_an_existing_model_is_refused_before_any_work(tiny_recipe, tiny_run):
    with pytest.raises(InputError, match="exists; pass --force"):
        train(tiny_recipe, "no-such-folder", tiny_run.model)


def test_starting_from_the_float_parent_is_the_same_as_training_it(
    tiny_recipe, labelled_folder, tiny_run, tmp_path
):
    parent = train(tiny_recipe.float_parent(), labelled_folder, tmp_path / "float.safetensors")
    child = train(tiny_recipe, labelled_folder, tmp_path / "child.safetensors", start=parent.model)
    assert (parent.steps, child.steps) == (20, 30)
    assert same_weights(child.model, tiny_run.model)


def test_fine_tuning_goes_on_from_a_quantized_model_as_it_stands(
    tiny_recipe, labelled_folder, tiny_run, tmp_path
):
    recipe = with_training(tiny_recipe, steps=2, seed=1)
    tuned = train(recipe, labelled_folder, tmp_path / "a.safetensors", start=tiny_run.model)
    assert tuned.steps == 2
    before, after = (dict(load_model(run.model).named_parameters()) for run in (tiny_run, tuned))
    moved = max((before[name] - after[name]).abs().max() for name in before)
    assert 0 < moved < 0.2 * recipe.training.learning_rate


@pytest.mark.parametrize("quantizer", ["float", "binary"])
def test_a_quantized_start_serves_other_number_formats(
    tiny_recipe, labelled_folder, tiny_run, tmp_path, quantizer
):
    changes = {"quantizer": {"name": quantizer}, "distillation": {}}
    brief = with_training(tiny_recipe, float_steps=1, steps=0, learning_rate=1e-6)
    recipe = Recipe.from_dict(brief.model_dump() | changes)
    model = train(recipe, labelled_folder, tmp_path / "a.safetensors", start=tiny_run.model).model
    expected = load_model(tiny_run.model).stem.conv.quant_weight().value
    torch.testing.assert_close(load_model(model).stem.conv.weight, expected)


def test_a_start_of_another_shape_is_refused(tiny_recipe, tiny_run, tmp_path):
    wider = tiny_recipe.network.model_copy(update={"kernel": 5})
    recipe = tiny_recipe.model_copy(update={"network": wider})
    with pytest.raises(InputError, match=r"network\.kernel, 5, not 3"):
        train(recipe, "no-such-folder", tmp_path / "a.safetensors", start=tiny_run.model)


def test_a_run_never_replaces_the_checkpoint_of_one_that_started_beside_it(tiny_recipe, tmp_path):
    model = torch.nn.Linear(1, 1)
    state = model, torch.optim.AdamW(model.parameters())
    first, second = (Checkpoint(tmp_path / "a", tiny_recipe, [], None) for _ in range(2))
    assert first.position(force=False) == second.position(force=False) == (0, 0)
    first.save(1, *state)
    first.save(2, *state)
    with pytest.raises(InputError, match="checkpoint exists"):
        second.save(1, *state)
    second.remove()
    assert first.position(force=False) == (0, 2)


@pytest.mark.parametrize("match", ["probabilities", "logits"])
def test_distillation_draws_the_student_to_its_parent(
    tiny_recipe, labelled_folder, tiny_run, match
):
    recipe = Recipe.from_dict(
        tiny_recipe.model_dump() | {"distillation": {"weight": 1, "temperature": 2, "match": match}}
    )
    examples = load_examples(find_items(labelled_folder, []), recipe.input)
    stage = Stage(recipe, examples, Workers(torch.device("cpu")))
    stage.learn_from(load_model(tiny_run.model))
    codes, truth = stage.batch(0)
    theirs = stage.parent(codes).detach()
    ours = (theirs + 1).requires_grad_()
    [gradient] = torch.autograd.grad(stage.loss(lambda _: ours, (codes, truth)), ours)
    apart = 2 * ((ours / 2).sigmoid() - (theirs / 2).sigmoid()) if match == "probabilities" else 0.5
    torch.testing.assert_close(gradient * ours.numel(), apart + torch.zeros_like(ours))


def test_epochs_of_windows_train_and_score_in_that_mode(tiny_recipe, labelled_folder, tmp_path):
    recipe = Recipe.from_dict(
        with_training(tiny_recipe, unit="epochs", float_steps=2, steps=1, batch=3).model_dump()
        | {"mode": {"lines": 16, "shift": 8}}
    )
    result = train(recipe, labelled_folder, tmp_path / "model.safetensors")
    assert result.steps == (2 + 1) * 5  # 45 lines make five windows, in each of three scenes
    assert load_model(result.model).description().mode == recipe.mode


def test_a_class_that_the_data_lacks_is_refused(tiny_recipe, labelled_folder, tmp_path):
    recipe = Recipe.from_dict(tiny_recipe.model_dump() | {"labels": {"extra": ["shadow"]}})
    with pytest.raises(InputError, match="no pixel labelled shadow"):
        train(recipe, labelled_folder, tmp_path / "model.safetensors")


def test_two_workers_under_torchrun_write_one_model_that_has_learned(
    tiny_recipe, labelled_folder, tmp_path
):
    (tmp_path / "recipe.json").write_text(tiny_recipe.model_dump_json())
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launch += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    verb = ["train", "recipe.json", "--data", labelled_folder, "-o", "model.safetensors", "--json"]
    printed = subprocess.check_output(
        [*launch, "-m", "hw_flow", *verb],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert min(each["score"]["iou"] for each in json.loads(printed)["scores"]) > 0.5
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.safetensors", "recipe.json"]


def test_balancing_cloud_levels_changes_the_batches(tiny_recipe, labelled_folder):
    examples = load_examples(find_items(labelled_folder, []), tiny_recipe.input)
    examples[0] = replace(examples[0], truth=np.full_like(examples[0].truth, THICK))
    cloudy_crops = []
    for balance in (False, True):
        recipe = with_training(tiny_recipe, balance_levels=balance, batch=600)
        truth = Stage(recipe, examples[:1] + examples[1:2] * 9, Workers("cpu")).batch(0)[1]
        cloudy_crops.append((truth == THICK).all(axis=(1, 2)).mean())
    assert cloudy_crops[0] < 0.35 < 0.45 < cloudy_crops[1]


def test_epochs_cannot_be_balanced(tiny_recipe):
    settings = with_training(tiny_recipe, balance_levels=True, unit="epochs").model_dump()
    with pytest.raises(InputError, match='balance_levels needs unit = "steps"'):
        Recipe.from_dict(settings)


@pytest.mark.parametrize("model", [FROZEN, MODELS_FOLDER / "unet-twn.safetensors"])
def test_a_checkpoint_from_before_the_later_settings_still_resumes(model, tmp_path):
    stored = read_metadata(model, "model")["recipe"]
    checkpoint = Checkpoint(tmp_path / "model", Recipe.from_json(stored), [], None)
    hashed = stored.replace('"balance_levels":false,', "")
    assert checkpoint._run == hashlib.sha256(hashed.encode()).hexdigest()


def test_contrast_filters_stay_differences_of_bands(tiny_recipe, labelled_folder, tmp_path):
    recipe = with_training(tiny_recipe, contrast_filters=9, renormalise=True, steps=5)
    result = train(recipe, labelled_folder, tmp_path / "model.safetensors")
    signs = load_model(result.model).stem.conv.quant_weight().value.sign().mean((2, 3))
    assert signs[:2].tolist() == [[1, -1, 0], [0, 1, -1]]
    assert min(each.score.iou for each in result.scores) > 0.5


def test_binary_filters_are_not_held_at_contrasts(tiny_recipe, labelled_folder, tmp_path):
    """Their zeros would all become +1, which would handicap them in a comparison."""
    recipe = Recipe.from_dict(tiny_recipe.model_dump() | {"quantizer": {"name": "binary"}})
    recipe = recipe.with_training(contrast_filters=9, float_steps=2, steps=3)
    result = train(recipe, labelled_folder, tmp_path / "model.safetensors")
    assert load_model(result.model).stem.conv.weight[0, 2].any()


def test_incremental_layers_settle_in_turn_and_resume_exactly(
    tiny_recipe, labelled_folder, tmp_path, monkeypatch
):
    changes = {"quantizer": {"name": "incremental"}, "network": {"channels": [6]}}
    recipe = Recipe.from_dict(tiny_recipe.model_dump() | changes | {"distillation": {}})
    recipe = recipe.with_training(steps=100, optimizer="soap", renormalise=True, learning_rate=0.02)
    whole = train(recipe, labelled_folder, tmp_path / "whole.safetensors")
    assert min(each.score.iou for each in whole.scores) > 0.5

    output = tmp_path / "resumed.safetensors"
    interrupt(monkeypatch, 70, recipe, labelled_folder, output)
    halfway, _ = read_tensors(tmp_path / "resumed.safetensors.checkpoint", "checkpoint")
    model = load_model(whole.model)
    assert torch.equal(halfway["model/stem.conv.weight"], model.stem.conv.weight)
    assert not torch.equal(halfway["model/head.weight"], model.head.weight)
    train(recipe, labelled_folder, output)
    assert same_weights(output, whole.model)


def test_a_margin_lowers_the_logits_and_changes_nothing_else(
    tiny_recipe, labelled_folder, tmp_path
):
    plain, wary = (
        load_model(train(recipe, labelled_folder, tmp_path / f"{margin}.safetensors").model)
        for margin in (0, 2)
        for recipe in [tiny_recipe.float_parent().with_training(float_steps=2, margin=margin)]
    )
    torch.testing.assert_close(wary.head.bias, plain.head.bias - 2)
    torch.testing.assert_close(wary.head.weight, plain.head.weight)
