import pytest


@pytest.fixture(params=["host", "musa-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def library(request):
    """A target. Where its profile lacks a feature, the result must come by another route."""
    return request.param
