import pytest
import torch
from safetensors.numpy import load_file

from mde_core import DepthEstimator
from mde_core.io.sources.factory import open_sequences
from mde_core.model.card import CARD_KEY
from mde_core.model.compact import CompactNet
from mde_core.model.weights import load_network, save_tensors
from mde_core.runtime.reference import Reference
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.train.data.samples import Samples
from mde_core.train.methods.deviation import calibrate, deviation_loss
from mde_core.train.recipe import Model, Recipe
from mde_core.train.start import starting_network


def test_the_loss_is_least_at_the_true_deviations():
    torch.manual_seed(0)
    truth = torch.full((400, 16, 16), 0.02)
    depth = truth * (0.05 * torch.randn_like(truth) + 0.2 * torch.randn(400, 1, 1)).exp()

    def loss(shape, scale):
        outputs = depth, torch.full_like(truth, shape), torch.full([400], scale)
        return deviation_loss(outputs, truth, 0.1)

    assert loss(0.05, 0.2) < min(
        loss(0.04, 0.2), loss(0.06, 0.2), loss(0.05, 0.16), loss(0.05, 0.25)
    )


def test_it_trains_only_its_own_head():
    network, image = CompactNet(1, True, size=32), torch.randint(256, (2, 32, 32, 3))
    outputs = network(image, torch.rand(2, 3, 32, 32))
    deviation_loss(outputs, torch.full((2, 32, 32), 0.03), 0.1).backward()
    trained = {
        n.split(".")[0] for n, weight in network.named_parameters() if weight.grad is not None
    }
    assert trained == {"deviation_head"}


def test_validation_widens_an_overconfident_head_and_never_narrows(
    unet_file, sequence_folder, tmp_path
):
    samples = Samples(open_sequences(sequence_folder, True), 128, "equidistant", tmp_path)
    network, _ = load_network(unet_file)
    head = network.deviation_head
    for shift, holds in ((-3, head.widening.gt), (9, head.widening.eq)):
        for layer in (head.shape, head.scale):
            layer.bias.data += shift
        calibrate(network, samples, 0.1)
        assert holds(1).all()


@pytest.fixture
def format_3(tmp_path):
    """A compact model as the releases before attention and uncertainty wrote it."""
    torch.manual_seed(0)
    network = CompactNet(attention_blocks=0, uncertainty=False)
    torch.nn.init.normal_(network.shape_head.weight, std=0.1)
    card = (
        '{"format_version":3,"name":"airway","architecture":"compact","input_size":128,'
        '"view":"equidistant","normalisation":"in_network","units":"metres","max_depth":0.1,'
        '"fov_deg":[31.0,171.0],"scope":null,"translator":null,"precision":"fp32",'
        '"provenance":{"learnt_from":"nothing","simulation_only":true,"steps":0}}'
    )
    save_tensors(tmp_path / "old.safetensors", network.state_dict(), {CARD_KEY: card})
    return tmp_path / "old.safetensors"


def test_an_earlier_model_opens_and_exports(format_3, mde, tmp_path):
    assert not any("context" in name for name in load_file(format_3))
    assert mde("export", format_3, "--out", tmp_path / "old.onnx") is None
    assert not DepthEstimator.load(tmp_path / "old.onnx").card.uncertainty


def test_an_earlier_model_grows_without_changing_its_depth(format_3):
    grown, card, _ = starting_network(Recipe(model=Model(start_from=str(format_3))))
    assert (card.attention_blocks, card.uncertainty) == (4, True)
    backend = TorchBackend(grown.eval(), card)
    before = Reference.of(TorchBackend(*load_network(format_3)))
    assert before.compare(lambda *inputs: backend(*inputs)[:1]).worst < 1e-5
