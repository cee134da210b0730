"""What users write, tensor expressions and schedules, and its translation to loop IR."""

from gemmini_compiler._intrinsics import meaning
from gemmini_compiler._intrinsics.finish import check_normalizer
from gemmini_compiler._intrinsics.finish import igelu as igelu_expression
from gemmini_compiler._language.normalizing import softmax_constants
from gemmini_compiler._language.schedule import Schedule, Stage
from gemmini_compiler._language.tensors import Tensor
from gemmini_compiler._passes.pooling import MOST_POOL_WINDOW, MOST_POOLED_PIXELS

__all__ = [
    "MOST_POOLED_PIXELS",
    "MOST_POOL_WINDOW",
    "Schedule",
    "Stage",
    "Tensor",
    "check_normalizer",
    "igelu_expression",
    "meaning",
    "softmax_constants",
]
