"""Renames the tensors of the two public layouts to ours: the authors' own, and `transformers`."""

import re

import torch
from torch import Tensor

_BLOCK = r"encoder.blocks.\1."
# Each rule rewrites the start of a name. They apply in order, and later ones see earlier results.
_RULES = [
    (r"(module\.|_orig_mod\.)+", ""),
    (r"pretrained\.|backbone\.|dinov2\.", ""),
    (r"(embeddings\.)?cls_token", "encoder.class_token"),
    (r"pos_embed|embeddings\.position_embeddings", "encoder.positions"),
    (r"patch_embed\.proj|embeddings\.patch_embeddings\.projection", "encoder.patches"),
    (r"(layer)?norm\.", "encoder.norm."),
    (r"(?:blocks|encoder\.layer)\.(\d+)\.(?:attn\.|mlp\.)?", _BLOCK),
    (r"encoder\.blocks\.(\d+)\.(?:ls|layer_scale)(\d)\.\w+", _BLOCK + r"scale\2"),
    (r"encoder\.blocks\.(\d+)\.attention\.(?:output\.dense|o_proj)", _BLOCK + "proj"),
    (r"encoder\.blocks\.(\d+)\.attention\.(?:attention\.)?([qkv])\w+", _BLOCK + r"<\2>"),
    (r"depth_head\.projects\.(\d)", r"head.levels.\1.project"),
    (r"depth_head\.resize_layers\.(\d)", r"head.levels.\1.resize"),
    (r"depth_head\.scratch\.output_conv1", "head.conv1"),
    (r"depth_head\.scratch\.output_conv2\.0", "head.conv2"),
    (r"depth_head\.scratch\.output_conv2\.2", "head.conv3"),
    (r"neck\.reassemble_stage\.layers\.(\d)\.(project|resize)(?:ion)?", r"head.levels.\1.\2"),
    (r"neck\.convs\.(\d)", r"head.levels.\1.narrow"),
    *(
        rule
        for level in range(4)
        for rule in (
            (rf"depth_head\.scratch\.layer{level + 1}_rn", f"head.levels.{level}.narrow"),
            (rf"depth_head\.scratch\.refinenet{level + 1}", f"head.levels.{level}"),
            (rf"neck\.fusion_stage\.layers\.{3 - level}", f"head.levels.{level}"),
        )
    ),
    (r"(head\.levels\.\d)\.(?:out_conv|projection)", r"\1.mix"),
    (r"(head\.levels\.\d)\.(?:resConfUnit1\.conv|residual_layer1\.convolution)", r"\1.skip.conv"),
    (r"(head\.levels\.\d)\.(?:resConfUnit2\.conv|residual_layer2\.convolution)", r"\1.refine.conv"),
]
# Both layouts store these, and neither uses them for depth.
_UNUSED = re.compile(r"(embeddings\.)?mask_token|head\.levels\.3\.skip\..*")


def renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Names that no rule knows stay as they are, for the strict load to report."""
    ours = {}
    for name, tensor in tensors.items():
        for pattern, replacement in _RULES:
            name = re.sub(f"^(?:{pattern})", replacement, name)
        if not _UNUSED.fullmatch(name):
            ours[name] = tensor.float()
    for query in [name for name in ours if "<q>" in name]:
        parts = [query.replace("<q>", f"<{letter}>") for letter in "qkv"]
        if all(part in ours for part in parts):
            ours[query.replace("<q>", "qkv")] = torch.cat([ours.pop(part) for part in parts])
    return ours
