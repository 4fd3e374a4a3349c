"""The pretrained backbone, the recognition head, and the samples that teach it."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from mde_core import DepthEstimator, FieldOfView
from mde_core.model.card import ModelCard, Provenance
from mde_core.model.context import from_dinov2
from mde_core.model.heads import Novelty
from mde_core.model.weights import build_network, load_network, read_model, save_network
from mde_core.runtime.pattern import tube_pattern
from mde_core.runtime.reference import Reference
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.train import trainer
from mde_core.train.data.augment import AUGMENTATIONS, mirrored, rolled
from mde_core.train.data.batch import Batch, Draws
from mde_core.train.data.unusable import SHARES, with_unusable
from mde_core.train.depth_optimizer import depth_optimizer
from mde_core.train.methods.losses import instrument_loss, invariance_loss, screening_loss
from mde_core.train.methods.novelty import fit_novelty
from mde_core.train.methods.objective import Objective
from mde_core.train.recipe import Model, Recipe, read_recipe
from mde_core.train.start import starting_network

BUNDLE = Path(__file__).parents[3] / "training/bundle.py"
CPU = torch.device("cpu")


def batch_of(count, side=32):
    """A bright tool in one corner, nearer than the wall."""
    tool = torch.zeros(count, side, side, dtype=torch.int8)
    tool[:, :5, :9] = 1
    image = (60 + 100 * tool.byte())[..., None].repeat(1, 1, 1, 3)
    return Batch(image, torch.ones(count, 3, side, side), 0.02 - 0.01 * tool, instrument=tool)


def test_the_instrument_label_turns_with_its_picture():
    batch = mirrored(batch_of(64), Draws(0, 0, range(64), CPU))
    assert len(batch.instrument.unique(dim=0)) == 8
    assert torch.equal(batch.instrument > 0, batch.image[..., 0] > 100)
    assert torch.equal(batch.instrument > 0, batch.depth < 0.015)


def test_a_rolled_view_keeps_each_pixel_true_to_its_ray():
    """A ring about the optical axis has to stay at its angle, and its picture and label with it."""
    steps = torch.linspace(-0.9, 1.1, 64)
    rays = torch.stack([*torch.meshgrid(steps, steps, indexing="xy"), torch.ones(64, 64)])
    angle = rays[:2].norm(dim=0)
    image = (150 * angle).byte()[..., None].expand(-1, -1, 3)
    planes = image, rays, 0.01 / (1 + angle), (angle < 0.5).to(torch.int8)
    image, rays, depth, tool = (each.expand(40, *each.shape) for each in planes)
    batch = rolled(Batch(image, rays, depth, 0, tool), Draws(0, 0, range(40), CPU))
    valid, angle = batch.rays[:, 2] > 0, batch.rays[:, :2].norm(dim=1)
    assert 10 < (~valid).any(dim=(1, 2)).sum() < 30
    assert torch.equal(batch.depth.isnan(), ~valid)
    assert (batch.depth * (1 + angle) / 0.01 - 1)[valid].abs().max() < 0.02
    assert (batch.image[..., 0] / 150 - angle)[valid].abs().mean() < 0.01
    assert ((batch.instrument > 0) != (angle < 0.5))[valid].float().mean() < 0.01


def test_invariance_asks_only_that_a_pair_errs_alike():
    truth = torch.tensor([0.01, 0.02, 0.03, math.nan])[:, None, None].expand(-1, 4, 4)
    factors = torch.tensor([1.5, 1.5, 2, 3])[:, None, None]
    assert invariance_loss(truth.nan_to_num(1) * factors, truth, 0.1) < 1e-6
    factors[0] *= math.e
    assert invariance_loss(truth.nan_to_num(1) * factors, truth, 0.1) == pytest.approx(0.5)


@pytest.mark.slow
def test_a_trained_model_takes_in_a_frozen_backbone_and_keeps_its_depth(unet_file, vit_file):
    model = Model(start_from=str(unet_file), backbone=str(vit_file()), vit_blocks=2)
    grown, card, _ = starting_network(recipe := Recipe(model=model))
    before = Reference.of(TorchBackend(*load_network(unet_file)))
    assert before.compare(TorchBackend(grown.eval(), card)).worst < 1e-4
    depth_optimizer(Objective(grown, 0.1, recipe.loss, recipe.adaptation), recipe)
    assert not any(weight.requires_grad for weight in grown.backbone.encoder.parameters())


def test_novelty_counts_a_step_by_how_rare_it_was():
    class Scenes(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.novelty = Novelty(2)

        def forward(self, image, rays):
            return self.novelty(image)

    torch.manual_seed(0)
    network, mixing = Scenes(), torch.tensor([[1.0, 1.0], [0.1, -0.1]])
    learnt, unseen = (Batch(torch.randn(2000, 2) @ mixing + 5, None, None) for _ in range(2))
    fit_novelty(network, [learnt], [unseen])
    assert network.novelty(unseen.image).median() == pytest.approx(1)
    usual, rare = network.novelty(torch.tensor([[5.6, 5.6], [5.6, 4.4]]))
    assert usual < 1 < 2 < rare


@pytest.mark.slow
def test_unusable_pictures_teach_no_depth():
    batch = with_unusable(batch_of(400), Draws(0, 0, range(400), CPU))
    np.testing.assert_allclose(batch.unusable.bincount()[1:] / 400, SHARES, atol=0.02)
    unusable = batch.unusable > 0
    assert batch.depth[unusable].isnan().all()
    assert (batch.instrument[unusable] == -1).all()
    assert batch.depth[~unusable].isfinite().float().mean() > 0.95


@pytest.mark.slow
def test_a_sample_does_not_depend_on_how_the_batch_is_split():
    def images(places):
        batch, draws = batch_of(len(places)), Draws(3, 0, places, CPU)
        for augment in (with_unusable, *AUGMENTATIONS["scopes"]):
            batch = augment(batch, draws)
        return batch.image.int()

    parts = torch.cat([images(range(10, 17)), images(range(17, 50))])
    assert (images(range(10, 50)) - parts).abs().max() <= 1


def test_the_losses_are_least_for_the_right_answer_and_skip_what_is_unknown():
    label = torch.tensor([1, 0, -1])
    right, wrong = torch.tensor([1.0, 0, 0.3]), torch.tensor([0.2, 0.6, 0.3])
    assert instrument_loss(right, label).abs() < 1e-5 < 0.5 < instrument_loss(wrong, label)
    smeared = [torch.tensor([share]) for share in (0.001, 0.997, 0.001)]
    losses = [screening_loss(smeared, torch.tensor([kind])) for kind in range(4)]
    assert np.argmin(losses) == 2


def test_larger_patches_embed_a_picture_as_the_original_ones_embed_it_scaled_down():
    torch.manual_seed(0)
    weight, patch = torch.randn(5, 3, 14, 14), torch.rand(1, 3, 16, 16)
    tensors = {"encoder.patches.weight": weight, "encoder.positions": torch.zeros(1, 17, 5)}
    adapted = from_dinov2(tensors, 128)
    expected = functional.conv2d(functional.interpolate(patch, 14, mode="bilinear"), weight)
    torch.testing.assert_close(
        functional.conv2d(patch, adapted["encoder.patches.weight"]), expected
    )
    assert adapted["encoder.positions"].shape == (1, 65, 5)


@pytest.mark.slow
def test_a_backbone_learns_slowly_and_a_child_keeps_its_parents_heads_and_credits(
    smoke, vit_file, tmp_path, capsys
):
    def run(name, model, train):
        (tmp_path / "recipe.yaml").write_text(
            f"model: {{name: {name}, input_size: 64, {model}}}\ntrain: [{train}]\n"
            "validation: [{folder: data/smoke/validation}]\nschedule: {steps: 2, batch_size: 4}"
        )
        recipe = read_recipe(tmp_path / "recipe.yaml", ["schedule.backbone_rate=0.03"])
        return trainer.train(recipe, tmp_path / name)

    simulate = "{patients: 1, scopes: 1, views: 8, size: 64, clutter: true, fov_deg: 120}"
    views = f"{{folder: {tmp_path}/views, simulate: {simulate}}}"
    model = f"backbone: {vit_file()}, vit_blocks: 2, recognition: true, learnt_from: Atlas (CC BY)"
    tensors, card = read_model(parent := run("parent", model, views))
    assert (card.vit_blocks, card.attention_blocks, card.recognition) == (2, 4, True)
    name = "encoder.blocks.1.fc1.weight"
    moved = (tensors[f"backbone.{name}"] - read_model(vit_file())[0][name]).abs().max()
    assert 0 < moved < 3e-4

    child = read_model(run("child", f"start_from: {parent}", "{folder: data/smoke/train}"))[1]
    assert (child.vit_blocks, child.attention_blocks, child.recognition) == (2, 4, True)
    assert "simulation only: Atlas (CC BY)" in child.describe()
    assert "for {:g} to {:g} degrees".format(*child.fov_deg) in child.describe()
    assert "the new model will serve lenses of" in capsys.readouterr().err


@pytest.mark.slow
def test_a_bundled_graph_takes_its_weights_from_the_safetensors_file(tmp_path):
    torch.manual_seed(0)
    card = ModelCard(
        name="hybrid",
        architecture="compact",
        input_size=64,
        max_depth=0.1,
        vit_blocks=1,
        uncertainty=True,
        recognition=True,
        provenance=Provenance("nothing", True, 0),
    )
    network = build_network(card)
    torch.nn.init.normal_(network.shape_head.weight, std=0.1)
    save_network(tmp_path / "model.safetensors", network, card)
    runpy.run_path(str(BUNDLE))["bundle"](tmp_path / "model.safetensors", tmp_path)
    graph, weights = (tmp_path / f"airway.{kind}" for kind in ("onnx", "safetensors"))
    assert graph.stat().st_size < 0.1 * weights.stat().st_size
    frame = tube_pattern(160, 120), FieldOfView(100)
    found, exact = (
        DepthEstimator.load(tmp_path / name)(*frame) for name in (graph.name, "model.safetensors")
    )
    np.testing.assert_allclose(found.view_depth, exact.view_depth, rtol=5e-3)
