"""The ways to find the eigenpairs of an interval of energy. Each is a subclass of `Method`, in a file of its own."""

from mpiscar.registry import Registry
from mpiscar.spectrum.methods.dense import Dense
from mpiscar.spectrum.methods.exact_scars import ExactScars
from mpiscar.spectrum.methods.filter import Filter
from mpiscar.spectrum.methods.krylov_schur import KrylovSchur
from mpiscar.spectrum.methods.method import BlockSurvey, Cost, Method, Resources
from mpiscar.spectrum.methods.shift_invert import ShiftInvert

__all__ = ["METHODS", "BlockSurvey", "Cost", "Method", "Resources"]

METHODS: Registry[type[Method]] = Registry("method", Dense, ShiftInvert, Filter, KrylovSchur, ExactScars)
