"""What a fixed policy would have earned on a log, with intervals."""

from jaxbandit.offpolicy.estimates import Evaluation
from jaxbandit.offpolicy.evaluation import evaluate

__all__ = ["Evaluation", "evaluate"]
