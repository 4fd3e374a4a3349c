"""Why the paper's terms cannot align the domains, that the repaired ones can, and the probe."""

from types import SimpleNamespace

import pytest
import torch

from mde_core.model.compact import CompactNet
from mde_core.train.data.batch import Batch
from mde_core.train.methods import alignment, repaired
from mde_core.train.methods.histograms import matched
from mde_core.train.methods.probe import linear_accuracy, probe


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_only_the_repaired_discriminator_sees_a_shift_and_a_scale():
    synthetic = torch.randn(16, 8)
    real = 3 * synthetic + 5
    papers = alignment.Discriminator(8)
    torch.testing.assert_close(papers(real), papers(synthetic), atol=1e-3, rtol=0)
    judges = repaired.Discriminators(SimpleNamespace(map_widths=(), latent_width=8))
    (logits,) = judges([torch.cat([synthetic, real])[:, None]])
    assert (logits[16:] - logits[:16]).abs().mean() > 0.1


def test_only_the_papers_consistency_gains_from_a_collapse():
    synthetic, real = torch.randn(32, 16), torch.randn(32, 16) + 1

    def losses(spread):
        both = 1 + spread * torch.cat([synthetic, real])
        return alignment.consistency_loss(*both.chunk(2)), repaired.consistency_loss(both[:, None])

    (papers, ours), (papers_collapsed, ours_collapsed) = losses(1), losses(0.01)
    assert papers_collapsed < 0.01 * papers
    assert ours > 0.1
    assert ours_collapsed.item() == pytest.approx(ours.item(), rel=1e-3)


@pytest.mark.parametrize("frames", [2, 8])
def test_the_repaired_consistency_is_zero_on_average_for_like_domains(frames):
    # A frame's tokens share an offset, as they do in an encoder.
    levels = torch.randn(200, 2 * frames, 4, 16) + torch.randn(200, 2 * frames, 1, 16)
    losses = torch.stack([repaired.consistency_loss(level) for level in levels])
    assert losses.mean().item() == pytest.approx(0, abs=0.01)


def test_identical_tokens_have_a_finite_consistency_gradient():
    level = torch.ones(4, 3, 8, requires_grad=True)
    repaired.consistency_loss(level).backward()
    assert level.grad.isfinite().all()


@pytest.mark.parametrize(("shift", "accuracy"), [(0, 0.5), (2, 0.841), (10, 1)])
def test_the_probe_reaches_the_best_possible_accuracy(shift, accuracy):
    synthetic, real = torch.randn(401, 4, 8), torch.randn(150, 4, 8)
    real[..., 0] += shift
    assert linear_accuracy(synthetic, real) == pytest.approx(accuracy, abs=0.04)


def test_the_probe_is_not_tested_on_what_it_has_seen():
    assert linear_accuracy(*torch.randn(2, 60, 1, 200)) < 0.65


def test_the_probe_tells_dark_frames_from_bright_ones():
    def frames(brightest):
        return frames_of(torch.randint(0, brightest, (24, 32, 32, 3)))

    network = CompactNet(0, False).eval()
    apart, alike = (probe(network, frames(256), frames(other)) for other in (32, 256))
    assert min(apart.latent_accuracy, apart.patch_accuracy) > 0.95
    assert max(alike.latent_accuracy, alike.patch_accuracy) < 0.7


def frames_of(image, valid=None, unusable=None):
    count, side = image.shape[:2]
    rays = torch.ones(count, 3, side, side)
    if valid is not None:
        rays[:, 2], image = valid, image * valid[..., None]
    return Batch(image.byte(), rays, torch.ones(count, side, side), unusable=unusable)


def test_matching_recovers_a_tone_curve_and_ignores_the_border():
    grey = torch.randint(0, 100, (4, 16, 16, 1)).expand(-1, -1, -1, 3)
    grey = grey // torch.tensor([1, 2, 3, 4])[:, None, None, None]
    valid = (torch.arange(16) > 3).expand(4, 16, 16)
    toned = grey * torch.tensor([2, 1, 1]) + torch.tensor([50, 20, 0])
    synthetic, expected = frames_of(grey, valid), frames_of(toned, valid)
    # The real frames come in another order, and their border is elsewhere.
    real = frames_of(toned.flip(0, 2), valid.flip(2))
    assert torch.equal(matched(synthetic, real).image, expected.image)


def test_matching_leaves_unusable_frames_as_they_are():
    synthetic = frames_of(torch.randint(0, 50, (2, 8, 8, 3)), unusable=torch.tensor([0, 1]))
    clear, unusable = matched(synthetic, frames_of(torch.full((3, 8, 8, 3), 200))).image
    assert (clear == 200).all()
    assert torch.equal(unusable, synthetic.image[1])
