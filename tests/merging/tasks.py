"""The method `merge`, without the options and checks of `compress` around it."""

from polyverify.compression.merging import merge as method
from polyverify.compression.shrinking.task import Task
from polyverify.progress import NEVER, silent
from polyverify.workers import Workers


def merge(model, box, eps, degree=None, deadline=NEVER):
    return method.merge(Task(model, box, eps, None, 1.0, 0, deadline, Workers(), silent), degree)
