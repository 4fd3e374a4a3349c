import contextlib
import os
from pathlib import Path

import pytest

from mde_core.train.data.sets import gather_sources
from mde_core.train.loop import Loop
from mde_core.train.recipe import read_recipe

RECIPES = Path(__file__).parents[3] / "training"


@contextlib.contextmanager
def working_in(folder):
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield folder
    finally:
        os.chdir(before)


@pytest.fixture(scope="session")
def _smoke_folder(tmp_path_factory):
    with working_in(tmp_path_factory.mktemp("smoke")) as folder:
        gather_sources(read_recipe(RECIPES / "smoke.yaml"))
    return folder


@pytest.fixture
def smoke(_smoke_folder):
    """The smoke recipe's path. The test runs where `data/smoke` is already rendered."""
    with working_in(_smoke_folder):
        yield RECIPES / "smoke.yaml"


@pytest.fixture
def interrupt(monkeypatch):
    """Runs a training job, and stops it as Ctrl-C would before the given step."""
    step = Loop.step

    def run(job, before):
        def interrupted(self, passes, number):
            if number == before:
                raise KeyboardInterrupt
            return step(self, passes, number)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(Loop, "step", interrupted)
            job()
            pytest.fail("the job was not interrupted")

    return run
