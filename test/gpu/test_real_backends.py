import numpy as np
import pytest
from factories import bordered_frame

from mde_core import DepthEstimator, FieldOfView
from mde_core.model.weights import load_network
from mde_core.runtime.gpu import library
from mde_core.runtime.model_files import BUNDLED_MODEL
from mde_core.runtime.torch_backend import TorchBackend


@pytest.mark.parametrize("backend", ["torch", "tensorrt"])
@pytest.mark.parametrize("model", ["compact", "vit"])
def test_the_gpu_gives_the_fp32_depth(real_gpu, vit_file, backend, model):
    import torch

    if backend == "tensorrt" and not library.is_usable():
        pytest.skip("needs TensorRT")
    if backend == "torch" and not torch.version.cuda:
        pytest.skip("needs a CUDA build of torch")
    path = vit_file() if model == "vit" else BUNDLED_MODEL.with_suffix(".safetensors")
    fast, exact = (
        DepthEstimator.load(path, backend),
        DepthEstimator(TorchBackend(*load_network(path))),
    )
    assert (fast.backend.device, fast.card.precision) == (real_gpu, "fp16")
    inputs = [(bordered_frame("circle", phase=phase)[0], FieldOfView(110)) for phase in range(4)]
    for frame, each in zip([fast(*each) for each in inputs], inputs, strict=True):
        assert np.abs(frame.view_depth / exact(*each).view_depth - 1).mean() < 0.005
