from pathlib import Path

import pytest
import torch

from mde_core import MdeError
from mde_core.model.card import CARD_KEY
from mde_core.model.dpt import VitDpt
from mde_core.model.weights import read_model, save_tensors
from mde_core.runtime.model_files import BUNDLED_MODEL
from mde_core.train.depth_optimizer import depth_optimizer
from mde_core.train.methods.objective import Objective
from mde_core.train.recipe import Loss, read_recipe

RECIPES = Path(__file__).parents[3] / "training"
# recipe: architecture, DIFL, CON, DFA
METHODS = {
    "uda_scratch": ("vits", 0, 0, False),
    "uda": ("vits", 0, 0, False),
    "rg_uda": ("vits", 0, 0, False),
    "dfa": ("vits", 1, 0, True),
    "uda_difl": ("vits", 1, 0, False),
    "uda_con": ("vits", 0, 1, False),
    "proposed": ("vits", 1, 1, False),
    "proposed_endoomni": ("vits", 1, 1, False),
    "proposed_vitb": ("vitb", 1, 1, False),
    "proposed_vitl": ("vitl", 1, 1, False),
    "repaired": ("vits", 0.2, 0.3, False),
}


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_recipes_load(path):
    recipe = read_recipe(path, ["schedule.learning_rate=5e-6", "validation.0.folder=elsewhere"])
    assert (recipe.schedule.learning_rate, recipe.validation[0].folder) == (5e-6, "elsewhere")


@pytest.mark.parametrize("name", METHODS)
def test_each_method_has_the_papers_settings(name):
    recipe = read_recipe(RECIPES / f"{name}.yaml")
    model, plan, adapt = recipe.model, recipe.schedule, recipe.adaptation
    method = model.architecture, adapt.adversarial, adapt.consistency, adapt.separate_encoder
    assert method == METHODS[name]
    assert (model.input_size, model.max_depth_mm, plan.epochs, plan.steps) == (518, 100, 30, None)
    assert (plan.optimizer, plan.learning_rate, plan.decay_power) == ("adamw", 5e-6, 0.9)
    assert (plan.batch_size, plan.weight_decay, plan.head_rate) == (16, 0.01, 10)
    assert recipe.loss == Loss(0, 0, 0, silog=1, open_lumen=1)


def test_rates_decay_as_in_the_paper_and_the_discriminators_does_not():
    recipe = read_recipe(RECIPES / "proposed.yaml")
    objective = Objective(VitDpt("vits", 28, 0.1), 0.1, recipe.loss, recipe.adaptation)
    optimizer, network = depth_optimizer(objective, recipe), objective.network
    watched = [network.encoder.norm.bias, network.head.conv1.bias, objective.discriminator[0].bias]
    for weight in watched:
        weight.data.zero_()
        weight.grad = torch.ones_like(weight)
    optimizer.step(0.5)
    # Adam's first step is as long as its rate.
    expected = [5e-6 * 0.5**0.9, 5e-5 * 0.5**0.9, 1e-4]
    assert [-weight[0].item() for weight in watched] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("schedule.stpes=5", "stpes"),
        ("adaptation.adverserial=1", "adverserial"),
        ("schedule.steps=-1", "steps"),
        ("schedule=5", "schedule"),
        ("train.9.folder=x", "train.9"),
        ("seed", "KEY=VALUE"),
        ("model.input_size=512", "multiple of 14"),
        ("model.architecture=vitg", "vitg"),
        ("schedule.steps=0", "start_from"),
        ("adaptation.separate_encoder=true", "start_from"),
        ("adaptation={repaired: true}", "repaired needs"),
        ("loss.silog=0", "all 0"),
    ],
)
def test_a_wrong_setting_is_an_error(override, cause):
    with pytest.raises(MdeError, match=cause):
        read_recipe(RECIPES / "smoke.yaml", [override])


@pytest.mark.parametrize("cause", ["also has", "lacks"])
def test_a_start_that_does_not_match_its_card_is_refused(mde, tmp_path, cause):
    tensors, card = read_model(BUNDLED_MODEL.with_suffix(".safetensors"))
    name, tensor = tensors.popitem()
    tensors |= {name: tensor, "stray": tensor.clone()} if cause == "also has" else {}
    save_tensors(start := tmp_path / "start.safetensors", tensors, {CARD_KEY: card.to_json()})
    settings = ["--set", f"model.start_from={start}"]
    assert cause in mde("train", "compact_adapted", "--out", tmp_path / "run", *settings)
