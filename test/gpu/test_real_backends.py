import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from factories import bordered_frame

from mde_core import DepthEstimator, FieldOfView, MdeError
from mde_core.model.weights import load_network
from mde_core.runtime.gpu.tensorrt_backend import require_runnable
from mde_core.runtime.model_files import BUNDLED_MODEL
from mde_core.runtime.torch_backend import TorchBackend


@pytest.mark.parametrize("backend", ["torch", "tensorrt"])
@pytest.mark.parametrize("model", ["compact", "vit"])
def test_the_gpu_gives_the_fp32_depth(real_gpu, vit_file, backend, model):
    if backend == "tensorrt":
        try:
            require_runnable(real_gpu)
        except MdeError as error:
            pytest.skip(str(error))
    if backend == "torch" and not torch.cuda.is_available():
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


def test_torch_runs_uncompiled_where_there_is_no_c_compiler(real_gpu, tmp_path):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    bare = {"CC": "/no/compiler", "CXX": "/no/compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "mde_ros", "benchmark", "--backend", "torch", "--no-node"]
    environment = os.environ | bare | {"TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "uncompiled" in done.stderr
    assert f"in fp16 on {real_gpu}" in done.stdout
