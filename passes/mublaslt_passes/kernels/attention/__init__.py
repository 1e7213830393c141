"""Attention, found and generated with the kernels' expressions.

- `finding` recognises it between two products, and forms `mublaslt.attention`.
- `blocks` spells that op out as library calls, where `expand` picks that route.
- `generating` turns that op into launches. The text is in `host/` and `device/`.
"""
