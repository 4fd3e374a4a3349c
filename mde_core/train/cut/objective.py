"""CUT's losses: a least-squares PatchGAN, and PatchNCE with its identity term."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.generator import Generator, conv_norm, to_signed
from mde_core.train.data.batch import Batch
from mde_core.train.methods.alignment import frozen_call

PATCHES = 256
TEMPERATURE = 0.07
EMBEDDING = 256


class PatchGan(nn.Sequential):
    """Judges each patch of 70 px: 1 for real, 0 for translated."""

    def __init__(self, width: int) -> None:
        layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2)]
        for inputs, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
            layers += [conv_norm(inputs, 2 * inputs, 4, stride), nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Conv2d(8 * width, 1, 4, padding=1))


def patch_nce(queries: Tensor, keys: Tensor) -> Tensor:
    """Each output patch (N x P x C) must pick the input patch at its own place from the others."""
    queries, keys = (functional.normalize(each.float(), dim=-1) for each in (queries, keys))
    logits = (queries @ keys.detach().mT).float() / TEMPERATURE
    return -logits.log_softmax(dim=-1).diagonal(dim1=1, dim2=2).mean()


class CutObjective(nn.Module):
    def __init__(self, network: Generator) -> None:
        super().__init__()
        self.network = network
        self.discriminator = PatchGan(network.card.width)
        self.projectors = nn.ModuleList(
            nn.Sequential(nn.Linear(width, EMBEDDING), nn.ReLU(), nn.Linear(EMBEDDING, EMBEDDING))
            for width in network.tap_widths
        )

    def forward(self, synthetic: Batch, real: Batch) -> dict[str, Tensor]:
        count = len(synthetic.image)
        inputs = to_signed(torch.cat([synthetic.image, real.image]))
        valid = torch.cat([synthetic.rays, real.rays])[:, 2:]
        taps = self.network.encode(inputs)
        outputs = self.network.decode(taps, valid)
        # Both domains get the same border, so that it cannot give them away.
        shared = valid[:count] * valid[count:]
        fake, true = ((picture + 1) * shared - 1 for picture in (outputs[:count], inputs[count:]))
        on_fake, on_true = self.discriminator(torch.cat([fake.detach(), true])).float().split(count)
        pairs = self._patches(self.network.encode(outputs), taps, synthetic.number)

        def contrast(part: slice) -> Tensor:
            return torch.stack([patch_nce(query[part], key[part]) for query, key in pairs]).mean()

        return {
            "discriminator": (on_fake.square().mean() + (on_true - 1).square().mean()) / 2,
            "adversarial": (frozen_call(self.discriminator, fake).float() - 1).square().mean(),
            "patch_nce": contrast(slice(count)) / 2,
            "identity": contrast(slice(count, None)) / 2,
        }

    def _patches(
        self, outputs: list[Tensor], inputs: list[Tensor], seed: int
    ) -> list[tuple[Tensor, Tensor]]:
        """For each layer, the embeddings of the same random places in output and input."""
        rng, pairs = torch.Generator().manual_seed(seed), []
        for project, output, source in zip(self.projectors, outputs, inputs, strict=True):
            places = torch.randperm(output[0, 0].numel(), generator=rng)[:PATCHES]
            query, key = (each.flatten(2).mT[:, places] for each in (output, source.detach()))
            pairs.append((project(query), project(key)))
        return pairs
