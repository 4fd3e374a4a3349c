import math

import pytest
import torch
from torch import nn

from mde_core.model.card import TranslatorCard
from mde_core.model.compact import CompactNet
from mde_core.model.dpt import VitDpt
from mde_core.model.generator import Generator
from mde_core.train.cut.objective import CutObjective, patch_nce
from mde_core.train.data.batch import Batch
from mde_core.train.methods import alignment
from mde_core.train.methods.histograms import matched
from mde_core.train.methods.losses import depth_loss, open_lumen, silog
from mde_core.train.methods.objective import Objective
from mde_core.train.recipe import Adaptation, Loss


def random_batch(size):
    image = torch.randint(0, 256, (3, size, size, 3), dtype=torch.uint8)
    rays = torch.cat([torch.zeros(3, 2, size, size), torch.ones(3, 1, size, size)], dim=1)
    return Batch(image, rays, 0.005 + 0.05 * torch.rand(3, size, size))


def reached(objective, parts, size):
    """For each term, the parts in which it gives some weight a gradient."""
    found = {}
    for name, term in objective(random_batch(size), random_batch(size)).items():
        objective.zero_grad()
        term.backward(retain_graph=True)
        found[name] = {
            part
            for part, weights in parts.items()
            if any(weight.grad is not None and weight.grad.any() for weight in weights)
        }
    return found


def depth_objective(architecture, **adaptation):
    torch.manual_seed(0)
    size = 32 if architecture == "compact" else 28
    network = CompactNet(1, False) if architecture == "compact" else VitDpt(architecture, size, 0.1)
    for weight in network.parameters():
        weight.data += 0.01 * torch.randn_like(weight)  # Some layers start at zero.
    objective = Objective(network, 0.1, Loss(silog=1), Adaptation(**adaptation))
    encoder = set(network.encoder_parameters())
    parts = {"encoder": encoder, "head": set(network.parameters()) - encoder}
    for name in ("discriminator", "source"):
        if module := getattr(objective, name, None):
            parts[name] = set(module.parameters())
    return objective, parts, size


def test_a_scale_error_costs_its_logarithm_and_nothing_else():
    truth = torch.linspace(0.005, 0.05, 128).reshape(2, 8, 8)
    depth = (truth * 1.5).requires_grad_()
    truth[0, :3] = torch.nan
    loss = depth_loss(depth, truth, 0.1, Loss())
    assert loss.item() == pytest.approx(math.log(1.5), abs=1e-5)
    loss.backward()
    assert depth.grad.isfinite().all()
    assert (depth.grad[0, :3] == 0).all()


def test_silog_counts_labels_from_1_to_100_mm():
    truth = torch.tensor([[[0.01, 0.02, 0.0005, 0.2, torch.nan]]])
    depth = torch.tensor([[[0.01 * math.e, 0.02, 0.05, 0.05, 0.05]]], requires_grad=True)
    loss = silog(depth, truth, 0.1)
    # The errors are 1 and 0.
    assert loss.item() == pytest.approx(math.sqrt(1 / 2 - 0.5 * (1 / 2) ** 2))
    loss.backward()
    assert depth.grad.flatten().ne(0).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("label", [0.02, torch.nan])
def test_a_perfect_or_unlabelled_batch_has_a_finite_gradient(label):
    depth = torch.full((1, 4, 4), 0.02, requires_grad=True)
    silog(depth, torch.full((1, 4, 4), label), 0.1).backward()
    assert depth.grad.isfinite().all()


def test_a_wall_drawn_in_an_open_lumen_costs():
    truth, depth = torch.tensor([[[0.2, 0.05, torch.nan, 0.3]]]), torch.full((1, 1, 4), 0.05)
    assert open_lumen(depth, truth, 0.1).item() == pytest.approx(2 * math.log(2) / 4)


def test_alignment_losses_have_their_worked_values():
    judge = nn.Linear(1, 1, bias=False)
    nn.init.ones_(judge.weight)
    # The judge gives these the probabilities 1/4 and 4/5 of being real.
    synthetic, real = torch.tensor([[math.log(1 / 3)]]), torch.tensor([[math.log(4)]])
    expected = -(math.log(3 / 4) + math.log(4 / 5)) / 2
    assert alignment.discriminator_loss(judge, synthetic, real).item() == pytest.approx(expected)
    assert alignment.adversarial_loss(judge, real).item() == pytest.approx(-math.log(1 / 5))
    first, second = torch.tensor([[3.0, 4], [1, 0]]), torch.tensor([[6.0, 8], [0, 2]])
    assert alignment.consistency_loss(first, second).item() == pytest.approx(1 - (1 + 0) / 2)


def test_patch_nce_has_its_worked_value():
    keys = torch.tensor([[[2.0, 0], [0, 5]]])
    queries = torch.tensor([[[4.0, 3], [1, 1]]])
    expected = (math.log(1 + math.exp((0.6 - 0.8) / 0.07)) + math.log(2)) / 2
    assert patch_nce(queries, keys).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["vits", "compact"])
@pytest.mark.parametrize("repaired", [False, True])
def test_each_joint_term_trains_only_its_own_part(architecture, repaired):
    method = {"adversarial": 1, "consistency": 1, "repaired": repaired}
    assert reached(*depth_objective(architecture, **method)) == {
        "supervised": {"encoder", "head"},
        "discriminator": {"discriminator"},
        "adversarial": {"encoder"},
        "consistency": {"encoder"},
    }


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["vits", "compact"])
def test_dfa_trains_neither_the_head_nor_the_source_encoder(architecture):
    found = reached(*depth_objective(architecture, adversarial=1, separate_encoder=True))
    assert found == {"discriminator": {"discriminator"}, "adversarial": {"encoder"}}


def test_histogram_matching_changes_what_the_supervised_loss_sees():
    objective, _, size = depth_objective("compact", match_histograms=True)
    synthetic, real = random_batch(size), random_batch(size)
    real.image[..., 1:] //= 4
    terms = objective(synthetic, real)
    assert terms == objective(matched(synthetic, real))
    assert terms != objective(synthetic)


def test_real_frames_get_the_same_latent_without_the_full_last_block():
    network, batch = VitDpt("vits", 42, 0.1), random_batch(42)
    full, *short = (network.encode(batch.image, batch.rays, decoded)[1] for decoded in (3, 1, 0))
    torch.testing.assert_close(short, [full, full], atol=1e-5, rtol=0)


def test_each_cut_term_trains_only_its_own_part():
    objective = CutObjective(Generator(TranslatorCard(32, 4, 2)))
    parts = {name: list(part.parameters()) for name, part in objective.named_children()}
    assert reached(objective, parts, 32) == {
        "discriminator": {"discriminator"},
        "adversarial": {"network"},
        "patch_nce": {"network", "projectors"},
        "identity": {"network", "projectors"},
    }
