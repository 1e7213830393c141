"""The `require` option, with which a build fails when a fusion is lost."""

from __future__ import annotations

from dataclasses import dataclass

from mublaslt_dialect.definitions import BACKWARD
from mublaslt_dialect.errors import CompileError
from mublaslt_passes.report.records import ABSORBABLE, Report, reported_name

_LOWERED = "lowered"


@dataclass(frozen=True)
class Requirement:
    """`lowered`: every product is, unless skipped. `NAME:COUNT`: at least that many absorb NAME."""

    name: str
    count: int = 1

    @staticmethod
    def parse_all(text: str) -> list[Requirement]:
        return [_parse(word.strip()) for word in text.split(",") if word.strip()]

    @property
    def is_of_every_product(self) -> bool:
        return self.name == _LOWERED

    @property
    def is_of_gradients(self) -> bool:
        return self.name in ("bias_grad", *map(reported_name, BACKWARD))

    def __str__(self) -> str:
        return self.name if self.is_of_every_product else f"{self.name}:{self.count}"

    def check(self, report: Report) -> None:
        if self.is_of_every_product:
            for record in (*report, *report.convolutions):
                if not record.lowered and record.reason != "skipped":
                    raise CompileError(
                        f"{record.location}: require=lowered, but {record.summary()}"
                    )
            return
        found = sum(self.name in record.absorbed for record in report)
        if found < self.count:
            raise CompileError(
                f"require asks for {self.name} in at least {self.count} of the calls, "
                f"but it is in {found}\n{report}"
            )


def _parse(word: str) -> Requirement:
    name, colon, count = word.partition(":")
    if name not in (_LOWERED, *ABSORBABLE):
        known = ", ".join((_LOWERED, *ABSORBABLE))
        raise CompileError(f"require names {name!r}, but must name one of: {known}")
    if colon and (name == _LOWERED or not count.isascii() or not count.isdecimal()):
        raise CompileError(
            f"require has {word!r}, but a count is a number after an epilogue's name"
        )
    return Requirement(name, int(count) if colon else 1)
