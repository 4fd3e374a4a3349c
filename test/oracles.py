"""Depth Anything V2 as `transformers` builds it, with random weights."""

import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

# width, tapped blocks counted from 1, head channels, head width
SIZES = {
    "vits": (384, [3, 6, 9, 12], [48, 96, 192, 384], 64),
    "vitb": (768, [3, 6, 9, 12], [96, 192, 384, 768], 128),
    "vitl": (1024, [5, 12, 18, 24], [256, 512, 1024, 1024], 256),
}


def backbone(size):
    width, taps, _, _ = SIZES[size]
    return Dinov2Config(
        hidden_size=width,
        num_attention_heads=width // 64,
        num_hidden_layers=taps[-1],
        image_size=518,
        out_indices=taps,
        reshape_hidden_states=False,
    )


def oracle(size="vits"):
    """The `transformers` network, with weights that leave no layer without effect."""
    width, _, channels, head_width = SIZES[size]
    torch.manual_seed(0)
    config = DepthAnythingConfig(
        backbone_config=backbone(size),
        reassemble_hidden_size=width,
        neck_hidden_sizes=channels,
        fusion_hidden_size=head_width,
        depth_estimation_type="metric",
        max_depth=20,
    )
    network = DepthAnythingForDepthEstimation(config).eval()
    for name, weight in network.named_parameters():
        if weight.ndim == 1:
            weight.data += 0.1 * torch.randn_like(weight)
        elif weight.ndim == 4 and "backbone" not in name:
            weight.data.normal_(std=0.8 * weight[0].numel() ** -0.5)
    return network
