"""Live torch modules, read by following their own forward pass."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyverify import InputError, load
from polyverify.checker.network.graph import Network
from polyverify.checker.network.scores import head_of
from polyverify.readers.load import load_for_proof
from tests.readers.networks import points

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
X = points(3)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture
def pykan(torch, tmp_path):
    kan = pytest.importorskip("kan")
    return lambda *width: kan.KAN(list(width), auto_save=False, ckpt_path=str(tmp_path))


@pytest.fixture
def wrap(torch, pykan):
    """A module with a KAN, a Linear and statistics, whose forward pass is the given function."""

    def build(forward):
        module = type("Net", (torch.nn.Module,), {"forward": forward})()
        module.head, module.kan = torch.nn.Linear(2, 2), pykan(3, 2)
        module.register_buffer("mean", torch.tensor([1.0, -2.0, 0.5]))
        module.register_buffer("std", torch.tensor([2.0, 3.0, 0.7]))
        return module

    return build


def agrees(model, module, torch, x=X):
    expected = module.double().eval()(torch.tensor(x)).detach().reshape(len(x), -1)
    assert_allclose(model(x), expected, rtol=1e-9, atol=1e-9)


def in_place(net, x):
    y = net.kan(x)
    y *= 2
    y[:, 0] = y[:, 1].exp()
    return y.relu_()


@pytest.mark.parametrize(
    "forward",
    [
        lambda net, x: net.kan((x - net.mean) / net.std).sigmoid(),
        lambda net, x: net.head(net.kan(x).tanh()).softmax(-1),
        lambda net, x: net.kan(x) + net.head(x[:, :2]),
        lambda net, x: (net.kan(x) - net.kan(-x)).sum(1) / 2,
        lambda net, x: net.kan(x.clamp(-1, 1))[:, 0] * x[:, 2] ** 2,
        lambda net, x: net.kan(x.view(x.size(0), -1).flip(1)).log_softmax(dim=1),
        in_place,
        lambda net, x: net.kan(x).max(1).values - x.amin(1).maximum(x.prod(1)),
        lambda net, x: 10 ** net.kan((x + 9).log10() + (x + 9) ** 0.3).tanh(),
        lambda net, x: net.kan((x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True).nan_to_num()),
    ],
    ids=["scaler", "classifier", "residual", "twice", "product", "moves", "in place", "max", "powers", "std"],
)
def test_the_forward_pass_is_followed(torch, wrap, forward):
    module = wrap(forward)
    agrees(load_for_proof(module), module, torch)


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda net, x: net.kan(x) if x[0, 0] < 1e6 else -net.kan(x), "a test or a copy of its values"),
        (lambda net, x: net.kan(x).floor(), "the operation floor"),
        (lambda net, x: net.kan(x.half().to(x.dtype)), "half"),
        (lambda net, x: net.kan(x - x.mean(0)), "disagrees"),
        (lambda net, x: net.kan(x).softmax(0), "softmax"),
    ],
    ids=["branch", "floor", "cast", "batch mean", "batch softmax"],
)
def test_what_no_model_holds_is_refused(wrap, forward, cause):
    module = wrap(forward)
    with pytest.raises(InputError, match=cause):
        load(module)
    assert load(module, "kan").widths == [3, 2]


def test_functions_of_torch_that_are_no_methods(torch, wrap):
    functional = torch.nn.functional

    def forward(net, x):
        scores = net.kan(functional.normalize(torch.as_tensor(x, dtype=net.mean.dtype)))
        return torch.cat([functional.softsign(scores), functional.logsigmoid(scores), x[:, :1]], dim=1)

    module = wrap(forward)
    agrees(load(module), module, torch)


def test_a_classifier_s_last_step_is_found_again(torch, wrap):
    module = wrap(lambda net, x: net.kan(x).softmax(1))
    model = load(module)
    head = head_of(Network(model.content))
    assert head.name == "softmax"
    agrees(lambda x: model.evaluate(x, head.scores), module.kan, torch)


def test_a_clamp_that_no_probe_reaches_is_still_read(torch, wrap):
    module = wrap(lambda net, x: net.kan(x).clamp(max=50))
    agrees(load(module), module, torch, 1e3 * X)


def test_a_forward_hook_is_followed(torch, pykan):
    module = pykan(3, 2)
    module.register_forward_hook(lambda _, inputs, y: 3 * y)
    agrees(load(module), module, torch)


def test_every_layer_of_torch_live_and_saved(torch, tmp_path):
    nn = torch.nn
    simple = "ReLU ReLU6 SiLU GELU Tanh Sigmoid SELU Mish Hardsigmoid Hardswish PReLU Dropout Identity"
    layers = [
        *(getattr(nn, name)() for name in simple.split()),
        *(nn.GELU("tanh"), nn.ELU(0.5), nn.LeakyReLU(0.3), nn.Hardtanh(-0.2, 0.4), nn.Softplus(2)),
        *(nn.Softmax(1), nn.LogSoftmax(-1), nn.BatchNorm1d(4), nn.LayerNorm(4), nn.RMSNorm(4, 1e-6)),
    ]
    for layer in layers:
        module = nn.Sequential(nn.Linear(3, 4), layer, nn.Linear(4, 2))
        module(3 * torch.randn(9, 3))  # gives BatchNorm its statistics
        torch.save(module, tmp_path / "whole.pt")
        for model in (load_for_proof(module), load_for_proof(tmp_path / "whole.pt")):
            agrees(model, module, torch)


def test_a_state_dict_through_pickle(torch, pykan, tmp_path):
    module = pykan(3, 2)
    (tmp_path / "state.pkl").write_bytes(pickle.dumps(module.state_dict()))
    agrees(load(tmp_path / "state.pkl"), module, torch)


def test_torchscript_is_refused_by_name(torch, tmp_path):
    script = torch.jit.trace(torch.nn.Linear(3, 1), torch.zeros(1, 3))
    script.save(tmp_path / "script.pt")
    for source in (script, tmp_path / "script.pt"):
        with pytest.raises(InputError, match="TorchScript"):
            load(source)


def test_the_cached_batch_is_carried_through_a_scaler(torch, wrap):
    module = wrap(lambda net, x: net.kan((x - net.mean) / net.std))
    module(torch.tensor(10 * X).float())
    assert_allclose(load(module).rows, 10 * X, atol=1e-4)


def test_a_whole_module_that_kept_columns_0_and_2_of_4(torch, pykan, tmp_path):
    network = pykan(4, 2, 1)
    network(torch.rand(9, 4))
    pruned = network.prune_input(active_inputs=[0, 2], log_history=False)
    for layer in pruned.symbolic_fun:  # pickle cannot hold these lambdas
        layer.funs = layer.funs_sympy = layer.funs_avoid_singularity = [[torch.sin] * 2] * layer.out_dim
    torch.save(pruned, tmp_path / "fresh.pt")
    x = points(4)
    y = pruned(torch.tensor(x).float()).detach()  # which caches the two columns alone
    torch.save(pruned, tmp_path / "used.pt")
    for source in (tmp_path / "used.pt", pruned):
        with pytest.raises(InputError, match="--columns 0,2/N"):
            load(source)
        for options in ({"columns": "0,2/4"}, {"samples": (x, y)}, {"names": "a,b,c,d"}):
            assert_allclose(load(source, **options)(x), y, atol=1e-5)
    assert_allclose(load(tmp_path / "fresh.pt")(x), y, atol=1e-5)


def test_samples_of_a_bfloat16_module(torch, tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)).bfloat16()
    torch.save(module.state_dict(), tmp_path / "state.pt")
    x = torch.tensor(X).bfloat16()
    agrees(load_for_proof(load(tmp_path / "state.pt", samples=(x, module(x)))), module, torch)


def test_a_module_inside_an_estimator_inside_a_pipeline(torch, pykan):
    pytest.importorskip("sklearn")
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler

    class Regressor(BaseEstimator):
        def fit(self, x, y):
            self.network_ = pykan(3, 1).double()
            return self

        def predict(self, x):
            return self.network_(torch.tensor(x)).sigmoid().detach().numpy()

    pipeline = make_pipeline(MinMaxScaler(), Regressor()).fit(X, np.zeros(len(X)))
    assert_allclose(load_for_proof(pipeline)(X), pipeline.predict(X), atol=1e-12)
