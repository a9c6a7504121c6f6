"""The runs of a study. Each trains a screen on some scenes, and scores it on others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hw_flow.datasets import Example, Folders, Item, find_items, load_examples
from hw_flow.networks.metrics import Tally
from hw_flow.networks.recipe import Recipe
from hw_flow.networks.scoring import Case, ScreenScorer
from hw_flow.networks.storage import load_model
from hw_flow.networks.training import fit_screen
from hw_flow.networks.workers import join_workers
from hw_flow.parallel import run_all
from hw_flow.scenes import InputEncoding, ReadingOptions

_SECONDS_A_STEP, _SECONDS_AN_EPOCH = 0.02, 60  # roughly, to judge whether more processes pay


class StudyData:
    """Trials in one process share its scenes, and a Dask worker reads them for itself."""

    def __init__(self, data: Folders, encoding: InputEncoding, reading: ReadingOptions) -> None:
        given = [data] if isinstance(data, str | Path) else data
        self.folders = [Path(each).absolute() for each in given]  # workers have their own folder
        self.encoding, self.reading = encoding, reading

    def __reduce__(self) -> tuple:
        return StudyData, (self.folders, self.encoding, self.reading)

    @cached_property
    def items(self) -> list[Item]:
        return find_items(self.folders, self.encoding.bands, self.reading)

    @cached_property
    def examples(self) -> list[Example]:
        return load_examples(self.items, self.encoding)


@dataclass(frozen=True)
class Trial:
    name: str  # in the scores
    recipe: Recipe | None  # without one, `start` is scored as it is
    data: StudyData
    trains_on: Sequence[int]  # places among the data's items
    scored_on: Sequence[int]
    model: Path  # to write
    start: Path | None = None

    def __str__(self) -> str:
        return self.model.stem


def run_trials(trials: Sequence[Trial], scheduler: str | None) -> list[dict[Case, Tally]]:
    """On Dask. The results are in the order of the trials."""
    finished = run_all(
        _run,
        trials,
        description="Training",
        unit="model",
        scheduler=scheduler,
        seconds_each=max(map(_seconds, trials)),
    )
    by_model = {trial.model: tallies for trial, tallies in finished}
    return [by_model[trial.model] for trial in trials]


def _seconds(trial: Trial) -> float:
    if trial.recipe is None:
        return 0
    plan = trial.recipe.training
    steps = plan.steps + (0 if trial.start else plan.float_steps)
    return steps * (_SECONDS_A_STEP if plan.unit == "steps" else _SECONDS_AN_EPOCH)


def _run(trial: Trial) -> dict[Case, Tally]:
    """Scenes that the model has seen are not scored, whatever they are called."""
    examples, model = trial.data.examples, load_model(trial.start) if trial.start else None
    if trial.recipe:
        training = [examples[place] for place in trial.trains_on]
        with join_workers() as workers:
            model = fit_screen(trial.recipe, training, workers, model, trial.model).model
    assert model
    scorer = ScreenScorer(trial.name, model.description(), model.predictor())
    for example in (examples[place] for place in trial.scored_on):
        if example.fingerprint not in model.seen:
            scorer.add_codes(example.item, example.codes, example.truth)
    return dict(scorer.tallies)
