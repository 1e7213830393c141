"""The probe offers a route of attention only if its numbers are right."""

import numpy as np
import pytest

from mublaslt_mlir.probe import attention, attention_child
from mublaslt_mlir.probe.explore import Findings, with_attention
from mublaslt_mlir.tools import doctor
from mublaslt_passes.target.targets import TARGETS


def ignoring_the_mask(query, key, value, mask):
    return query, key, value, np.zeros_like(mask)


def losing_the_first_keys(query, key, value, mask):
    return query, key[:, 64:], value[:, 64:], mask[..., 64:]


def hiding_faint_keys(query, key, value, mask):
    return query, key, value, np.where(mask < -1e9, -np.inf, mask)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("route", ["kernel", "matrix_units", "blocks"])
@pytest.mark.parametrize(
    "fault", [None, ignoring_the_mask, losing_the_first_keys, hiding_faint_keys]
)
def test_a_fault_shows_in_the_numbers(route, fault, monkeypatch):
    problems = attention_child._PROBLEMS[route]

    def call(*_):
        results = [x.expected(*(fault(*x.inputs()) if fault else x.inputs())) for x in problems]
        return results if len(results) > 1 else results[0]

    monkeypatch.setattr(attention_child, "compile", lambda *_, **__: None)
    monkeypatch.setattr(attention_child, "_call", call)
    outcome = attention_child._run(route, "host", "0", "")
    assert outcome.startswith("WRONG") if fault else outcome is None


def test_a_route_that_cannot_run_is_not_offered(capsys):
    failure = attention.check_route("kernel", TARGETS["musa"], device=999, time_limit=30)
    assert failure.startswith("refused: ")
    findings = with_attention(Findings(TARGETS["musa"], {}), {"kernel": failure, "blocks": ""})
    assert findings.capabilities.attention == {"blocks"}
    doctor._print_findings(findings, verbose=True)
    report = capsys.readouterr().out
    assert "one portable kernel: not offered" in report and failure in report
