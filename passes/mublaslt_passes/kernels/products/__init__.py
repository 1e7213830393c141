"""Products with weights that kernels read: those of few rows, and those of narrow weights.

`expand.py` is the pass that picks them. `--mublaslt-outline-kernels` then gathers the ops of each
launch (`family.py`), describes it (`problem.py`), and replaces those ops (`launches.py`).
"""
