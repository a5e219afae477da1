"""Against real torch and pykan, and the suite of public checkpoints."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyverify import load
from tests.readers.networks import efficient_layer, points

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def make(torch, tmp_path):
    kan = pytest.importorskip("kan")

    def build(width, **options):
        network = kan.KAN(width, grid=4, auto_save=False, ckpt_path=str(tmp_path), **options)
        for name, parameter in network.named_parameters():
            if "node_" in name:
                parameter.data += torch.rand_like(parameter) / 2
        return network

    return build


def agrees(model, network, torch):
    x = points(model.inputs)
    assert_allclose(model(x), network.double()(torch.tensor(x)).detach(), rtol=1e-9, atol=1e-9)


def saved(network, folder, **options):
    network.saveckpt(str(folder / "saved"))
    return load(folder / "saved", **options)


@pytest.mark.parametrize(
    ("width", "options"),
    [
        ([2, [1, 2], [1, 1]], {"mult_arity": [[], [3, 2], [4]]}),
        ([3, [0, 2], 1], {"mult_arity": 3, "base_fun": "identity"}),
        ([np.int64(2), np.int64(3), 1], {"k": [1, 4], "base_fun": "zero"}),
    ],
)
def test_pykan_saved_and_live(torch, make, tmp_path, width, options):
    network = make(width, **options)
    for model in (saved(network, tmp_path), load(network)):
        agrees(model, network, torch)


def test_every_symbolic_function_of_pykan(torch, make, tmp_path):
    names = list(pytest.importorskip("kan.utils").SYMBOLIC_LIB)
    network = make([1, len(names)])
    for j, name in enumerate(names):
        network.fix_symbolic(0, 0, j, name, fit_params_bool=False, verbose=False, log_history=False)
        network.symbolic_fun[0].affine.data[j, 0] = torch.tensor([0.1, 0.5, 2.0, -1.0])
    for model in (saved(network, tmp_path), load(network)):
        agrees(model, network, torch)


def test_a_torch_function_as_pykans_base(torch, make, tmp_path):
    network = make([2, 1], base_fun=torch.sin)
    for model in (saved(network, tmp_path), load(network)):
        agrees(model, network, torch)


def test_prune_input(torch, make, tmp_path):
    network = make([4, 2, 1])
    network(torch.rand(9, 4))
    pruned = network.prune_input(active_inputs=[0, 2], log_history=False)
    for model in (saved(pruned, tmp_path, columns="0,2/4"), load(pruned)):
        assert model.inputs == 4
        agrees(model, pruned, torch)


def test_pykan_after_expanding_its_depth(torch, make):
    network = make([2, 2], mult_arity=[[], []])
    network.expand_depth()
    network.node_bias[1].data += 1
    x = points(2).astype(np.float32)
    assert_allclose(load(network)(x), network(torch.tensor(x)).detach(), atol=1e-4)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_whole_module_pickle_of_pykan(torch, make, tmp_path, zipped):
    network = make([2, [1, 1], 1])
    network.fix_symbolic(0, 1, 0, "tanh", fit_params_bool=False, verbose=False, log_history=False)
    for layer in network.symbolic_fun:  # pickle cannot hold these lambdas
        for name in ("funs", "funs_sympy", "funs_avoid_singularity"):
            setattr(layer, name, [[torch.tanh] * layer.in_dim] * layer.out_dim)
    torch.save(network, tmp_path / "whole.pt", _use_new_zipfile_serialization=zipped)
    agrees(load(tmp_path / "whole.pt"), network, torch)


def test_a_live_module_is_never_modified(torch, make):
    network = make([2, 3, 1])
    network(batch := torch.rand(9, 2))
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    attributes, seed = [dict(vars(part)) for part in network.modules()], torch.get_rng_state()
    load(network)
    for part, old in zip(network.modules(), attributes, strict=True):
        assert vars(part).keys() == old.keys()
        assert all(vars(part)[key] is value for key, value in old.items())
    assert all(t.dtype == before[k].dtype and t.equal(before[k]) for k, t in network.state_dict().items())
    assert network.cache_data.equal(batch)
    assert torch.get_rng_state().equal(seed)


def test_a_live_wrapper_is_read_whole_unless_a_prefix_picks_a_part(torch, make):
    wrapper = torch.nn.Sequential(make([2, 1]), torch.nn.Sigmoid())
    agrees(load(wrapper), wrapper, torch)
    agrees(load(wrapper, "0"), wrapper[0], torch)


def test_a_bare_layer_of_pykan(torch, make):
    layer = make([2, 3]).act_fun[0]
    assert_allclose(load(layer)(points(2)), layer.double()(torch.tensor(points(2)))[0].detach(), atol=1e-12)


def test_a_live_chebykan_shows_its_squashing(torch):
    class Series(torch.nn.Module):
        def __init__(self, *shape):
            super().__init__()
            self.cheby_coeffs = torch.nn.Parameter(torch.randn(*shape, 4) / 4)

        def forward(self, x):
            return torch.einsum(
                "nid,iod->no", (x.tanh().acos()[..., None] * torch.arange(4)).cos(), self.cheby_coeffs
            )

    torch.manual_seed(0)
    network = torch.nn.Sequential(Series(2, 3), torch.nn.LayerNorm(3, 1e-2), torch.nn.Dropout(), Series(3, 1))
    model = load(network)
    assert network.training
    agrees(model, network.eval(), torch)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_files_that_torch_wrote(torch, tmp_path, zipped, dtype):
    state = {name: torch.tensor(t).to(getattr(torch, dtype)) for name, t in efficient_layer(3, 2).items()}
    state["spline_weight"] = state["spline_weight"].repeat(2, 2, 2).permute(1, 0, 2)[1:5:2, 1:, ::2]
    torch.save(
        {"model": state, "loss": np.float64(1)}, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped
    )
    term = load(tmp_path / "m.pt").layers[0].terms[2]
    assert term.coefficients.tolist() == state["spline_weight"][:, 2].tolist()


def test_the_suite_agrees_with_its_libraries(suite):
    references = sorted(suite.glob("models/*/reference.npz"))
    assert references
    for path in references:
        case, reference = json.loads(path.with_name("case.json").read_text()), np.load(path)
        error = load(path.with_name(case["file"]), case.get("prefix"))(reference["x"]) - reference["y"]
        assert np.abs(error).max() <= 1e-9 * (1 + np.abs(reference["y"]).max()), path.parent.name
