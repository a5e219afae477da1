"""Bundles of every kind, and of odd models."""

import base64
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

import polyverify
from polyverify import Model, Region
from polyverify.model import BSpline, Function, Graph, Origin, Product, Sum, Term

RECTANGLE = "x**2 <= 0.25 and y**2 <= 0.16"
HOSTILE = '<img src=x onerror="alert(1)">', "$\\frac$ | *a* `b`\n\u202e\ud800"
ROWS = np.random.default_rng(0).uniform(-1, 1, (20, 2)).round(2)
SPLINES = BSpline(3, tuple(np.linspace(-1.75, 1.75, 15).tolist()))


def network(widths, seed=0, **details):
    """Smooth edges that keep every node inside the grid."""
    rng, graph, centres = np.random.default_rng(seed), Graph(widths[0]), np.linspace(-1.25, 1.25, 11)
    nodes = graph.inputs
    for width in widths[1:]:
        waves = np.sin(
            rng.uniform(1, 2, (len(nodes), width, 1)) * centres + rng.uniform(0, 6, (len(nodes), width, 1))
        )
        terms = (
            Term(node, tuple(range(width)), SPLINES, own / len(nodes))
            for node, own in zip(nodes, waves, strict=True)
        )
        nodes = graph.add(Sum(width, tuple(terms)))
    return graph.model(nodes, box=np.tile([-1.0, 1.0], (widths[0], 1)), **details)


def nudged(model, place, source, target, size):
    """With one coefficient of one edge moved."""
    layers = list(model.layers)
    terms = list(layers[place].terms)
    coefficients = terms[source].coefficients.copy()
    coefficients[target, 5] += size
    terms[source] = replace(terms[source], coefficients=coefficients)
    layers[place] = replace(layers[place], terms=tuple(terms))
    return replace(model, layers=tuple(layers))


def single(name, scale=1.0, box=(0, 1)):
    return Model(1, (Sum(1, (Term(0, (0,), Function(name), np.array([[scale]])),)),), (1,), np.array([box]))


def pair(widths, **settings):
    model = network(widths)
    return polyverify.certify(model, nudged(model, 0, 0, 0, 0.05), **({"gap": 1} | settings))


def gated(*gates):
    graph = Graph(2)
    nodes = [graph.add(Region.parse(text).gate(kappa))[0] for text, kappa in gates]
    return graph.model(graph.add(Product((tuple(nodes),))), box=np.array([[-1, 1], [-1, 1]]))


def hostile():
    origin = Origin("pykan", ((HOSTILE[0], HOSTILE[1]),), HOSTILE)
    model = network([2, 2, 2], input_names=HOSTILE, output_names=HOSTILE, origin=origin)
    return polyverify.certify(model, nudged(model, 0, 0, 0, 0.05), gap=1)


CONSTANT = Model(2, (Sum(1, (), np.array([3.0])),), (2,), np.array([[0, 1], [0, 1]]))
KINDS = {
    "compress": lambda: polyverify.compress(network([2, 2, 1]), "2%", effort=0.1),
    "merge": lambda: polyverify.compress(network([2, 2, 1]), "2%", method="merge"),
    "certify": lambda: pair([4, 2, 2]),
    "refuted": lambda: pair([2, 2, 1], eps=1e-4),
    "formula": lambda: polyverify.certify(network([2, 1]), formula="x0 * x1", gap=1),
    "bounds": lambda: polyverify.bounds(network([3, 2, 1]), gap="5%", require=["y0 <= 5", "y0 >= 4"]),
    "space": lambda: polyverify.space(network([3, 2, 1]), "y0 >= 0 and x0 <= 0.9"),
    "classes": lambda: pair([2, 2, 3], same_class=True, box_from=ROWS),
    "robust": lambda: polyverify.robust(network([2, 2, 3]), ROWS, "5%"),
    "audit": lambda: polyverify.audit(RECTANGLE, "-1:1", kappa=60),
    "pinhole": lambda: polyverify.audit(
        "x**2 + y**2 <= 0.25",
        "-1:1",
        gate="min(0.25 - x**2 - y**2, 1e4*((x - 0.1)**2 + y**2) - 0.001)",
        kappa=np.inf,
    ),
    "export": lambda: polyverify.export(result("merge")),
    "regions": lambda: polyverify.regions(network([2, 2, 1]), at=[0.1, 0.2]),
    "mergeable": lambda: polyverify.mergeable(network([1, 1]).layers[0].edge(0, 0), -1, 1, 3, 1e-4),
}
ODD = {
    "hostile": hostile,
    "class kept": lambda: polyverify.compress(network([1, 2]), keep_class=0.1, effort=0.02),
    "largest radii": lambda: polyverify.robust(network([2, 2, 3]), ROWS[:3]),
    "one input": lambda: pair([1, 2, 1]),
    "flat side": lambda: pair([2, 2, 1], box="-1:1,0.3:0.3"),
    "one point": lambda: pair([2, 2, 1], box="0.1:0.1"),
    "identical": lambda: polyverify.certify(network([2, 1]), network([2, 1]), eps=0.1),
    "unrelated": lambda: polyverify.certify(network([2, 3, 1]), network([2, 1], seed=1), gap=1),
    "constant": lambda: polyverify.bounds(CONSTANT),
    "constant compressed": lambda: polyverify.compress(CONSTANT, 0.1),
    "no layers": lambda: polyverify.bounds(Model(1, (), (0,), np.array([[0, 1]]))),
    "infinite slope": lambda: polyverify.bounds(single("sqrt")),
    "jump": lambda: polyverify.bounds(single("step", box=(-1, 1))),
    "huge": lambda: polyverify.bounds(single("x", 1e140)),
    "tiny": lambda: polyverify.bounds(single("x", 1e-305)),
    "narrow": lambda: polyverify.bounds(single("x", box=(1e6, 1e6 + 1e-7))),
    "space on a line": lambda: polyverify.space(single("sin", box=(0, 6)), "y0 >= 0.5", around=[1.5]),
    "hostile space": lambda: polyverify.space(hostile().bundle.model("a.json"), "y0 >= -9 and x0 >= x1"),
    "cells only": lambda: polyverify.regions(network([1, 2, 1])),
    "bare export": lambda: polyverify.export(network([1, 1])),
    "gate on a line": lambda: polyverify.audit("x**2 <= 0.25", "-1:1"),
    "gate in space": lambda: polyverify.audit("x + y + z <= 0.5", "-1:1"),
    "empty region": lambda: polyverify.audit("x**2 + y**2 <= -1", "-1:1"),
    "two gates": lambda: polyverify.audit(gated(("x + y <= 0.5", 50), ("x**2 + y**2 <= 0.5", np.inf))),
}


@cache
def result(name):
    return (KINDS | ODD)[name]()


class Page(HTMLParser):
    """The tags, the attributes and the words that a reader sees."""

    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self._texts = [], [], []
        self.feed(markup)
        self.text = " ".join(" ".join(self._texts).split())

    @property
    def images(self):
        addresses = (value for key, value in self.attributes if key == "src")
        return [ElementTree.fromstring(base64.b64decode(address.partition(",")[2])) for address in addresses]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        if self.tags[-1:] != ["style"]:
            self._texts.append(text)
