"""Trials of a policy on an environment: one trial as a loop, and the batching around it."""

from jaxbandit.simulation.api import UnconvergedWarning, UniformPlayWarning, ZeroEstimatesWarning, simulate
from jaxbandit.simulation.result import Result

__all__ = ["Result", "UnconvergedWarning", "UniformPlayWarning", "ZeroEstimatesWarning", "simulate"]
