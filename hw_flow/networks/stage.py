"""One stage of the U-Net's training: its batches and its loss."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from brevitas.nn import QuantConv2d
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hw_flow.datasets import Example
from hw_flow.datasets.batches import Epochs, RandomCrops
from hw_flow.datasets.labels import CLOUD, GROUND
from hw_flow.networks.activated import Activated
from hw_flow.networks.loop import Loop, set_progress
from hw_flow.networks.quantizers import Binary, Incremental, find_rule
from hw_flow.networks.recipe import Recipe, Training
from hw_flow.networks.soap import Soap
from hw_flow.networks.unet import UNet
from hw_flow.networks.workers import Workers

_CONTRAST = 0.5  # about the size of a large trained weight
# As shares of the stage: how long a layer takes to become ternary, and when the last one starts.
_TURN, _LAST_TURN = 0.3, 0.5
_FEWEST_STEPS = 100  # in a shorter stage, all layers share one turn
_MOMENTUM = 0.1  # of a batch norm's running statistics, as torch sets it


class Stage(Loop[UNet]):
    plan: Training

    def __init__(self, recipe: Recipe, examples: Sequence[Example], workers: Workers) -> None:
        super().__init__(recipe.training, workers, is_float=recipe.is_float)
        self.recipe = recipe
        self.source: Epochs | RandomCrops
        if self.plan.unit == "epochs":
            self.source = Epochs(examples, recipe.mode.strips, self.plan.seed)
            self.steps = math.ceil(self.steps * len(self.source.strips) / self.plan.batch)
        else:
            self.source = RandomCrops(examples, self.plan.crop, recipe.input, recipe.augmentation)
            self.source.generate(recipe.generated)
            if self.plan.balance_levels:
                self.source.balance_levels(recipe.labels.outputs["cloud"])

    def learn_from(self, parent: UNet | None) -> None:
        super().learn_from(parent)
        if parent and parent.recipe.quantizer == self.recipe.quantizer:
            self.fine_tunes = True
            self.learning_rate = self.plan.learning_rate * self.plan.fine_tuning_factor

    def new_model(self) -> UNet:
        model = UNet(self.recipe)
        for layer in model.modules():
            if isinstance(layer, Activated):
                layer.renormalises = self.plan.renormalise
        model.head.get_parameter("bias").data -= self.plan.margin
        self.after_step(model, 0)
        return model

    def new_optimizer(self, groups: list[dict]) -> torch.optim.Optimizer:
        return Soap(groups) if self.plan.optimizer == "soap" else super().new_optimizer(groups)

    @property
    def takes_turns(self) -> bool:
        """Whether the layers become ternary one after another, and then stay as they are."""
        is_incremental = issubclass(find_rule(self.recipe.quantizer.name), Incremental)
        return is_incremental and self.steps >= _FEWEST_STEPS and not self.fine_tunes

    def advance(self, model: UNet, done: float) -> list[nn.Parameter]:
        if not self.takes_turns:
            return super().advance(model, done)
        settled = []
        layers = [each for each in model.modules() if isinstance(each, QuantConv2d)]
        for layer, start in zip(layers, np.linspace(0, _LAST_TURN, len(layers)), strict=True):
            own = min(max(float(done - start) / _TURN, 0), 1)
            set_progress(layer, own)
            if own == 1:
                settled += [layer.weight, *layer.weight_quant.tensor_quant.parameters()]
        for norm in model.modules():
            if isinstance(norm, nn.BatchNorm2d) and self.plan.renormalise:
                norm.momentum = _MOMENTUM * min(1, 2 * (1 - done)) ** 2
        return settled

    def calibrate(self, model: UNet, batches: Iterable[Sequence[Any]]) -> None:
        """Statistics that came to rest while the last steps trained with them need no more."""
        if not (self.takes_turns and self.plan.renormalise):
            super().calibrate(model, batches)

    def after_step(self, model: UNet, step: int) -> None:
        has_zeros = not issubclass(find_rule(self.recipe.quantizer.name), Binary)
        if has_zeros and (count := self.plan.contrast_filters):  # a contrast is mostly zeros
            first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
            _set_contrasts(first.weight.data, count)

    def batch(self, step: int) -> tuple[Tensor, np.ndarray]:
        size, rank, count = self.plan.batch, self.workers.rank, self.workers.count
        if isinstance(self.source, Epochs):
            positions = range(step * size + rank, (step + 1) * size, count)
            codes, truth = self.source.batch(positions, self.recipe.network.size_multiple)
        else:
            codes, truth = self.source.batch(size // count, self.random(step))
            lines = self.recipe.mode.lines
            codes, truth = codes[:, :, :lines], truth[:, :lines]
        return self.on_device(codes), truth

    def loss(self, model: nn.Module, batch: Sequence[Any]) -> Tensor:
        codes, truth = batch
        logits = model(codes)
        on, off = (logits.new_tensor(target) for target in self.recipe.labels.targets(truth))
        costs = self.plan.model_labelled_clear_weight, self.plan.clear_weight
        cloudless = ~(truth & CLOUD).any(axis=(1, 2), keepdims=True)
        cost = np.maximum(np.where(truth == GROUND, *costs), cloudless * self.plan.cloudless_weight)
        weight = on + off * logits.new_tensor(cost[:, None])
        total = binary_cross_entropy_with_logits(
            logits + self.plan.margin, on, weight, reduction="sum"
        )
        loss = total / weight.sum().clamp(min=1)
        distillation = self.recipe.distillation
        if not distillation.weight or self.parent is None:
            return loss
        with torch.no_grad():
            theirs = self.parent(codes) / distillation.temperature
        ours = logits / distillation.temperature
        if distillation.match == "logits":
            apart = (ours - theirs).square().mean()
        else:
            # Softening shrinks the gradients by this factor (Hinton et al. 2015).
            apart = distillation.temperature**2 * binary_cross_entropy_with_logits(
                ours, theirs.sigmoid()
            )
        return (1 - distillation.weight) * loss + distillation.weight * apart


def _set_contrasts(filters: Tensor, count: int) -> None:
    """Hold the first filters at the differences of neighbouring bands.

    Learned filters all come to follow brightness, which hides the faint tint of polar snow.
    """
    for band, weights in enumerate(filters[: min(count, filters.shape[1] - 1)]):
        weights.zero_()
        weights[band], weights[band + 1] = _CONTRAST, -_CONTRAST
