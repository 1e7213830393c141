"""The report: what became of each product, and why."""

from mublaslt_passes.report.records import Record, Report

__all__ = ["Record", "Report"]
