"""Every operator equals numpy, finds nothing and writes only its result, on any candidate."""

import pytest

from tests.kernels.cases import OPERATORS, check

SEEDS = {"matmul": 10, "conv2d": 14}


@pytest.mark.parametrize("dim", [8, 16, 32])
@pytest.mark.parametrize("operator", OPERATORS)
def test_random_problems(operator, dim, request):
    for seed in range(request.config.getoption("--random-operators") or SEEDS.get(operator, 6)):
        check(operator, dim, seed)
