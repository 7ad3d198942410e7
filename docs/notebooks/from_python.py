"""Runs a loupe script from Python, and gets its results back as arrays and data frames."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SCRIPT = """
local scores = nn.tensor({ { 0.25, 0.5 }, { 0.75, 1 } }, { "layer", "head" })
nn.export(report.path("arrays.npz"), { scores = scores })
metric("heads", { { head = "10.1", effect = 0.25 }, { head = "10.10", effect = 0.5 } })
report.table{ title = "Heads", columns = { "head", "effect" }, rows = { { "10.1", 0.25 }, { "10.10", 0.5 } } }
"""

with tempfile.TemporaryDirectory() as folder:
    run = Path(folder)
    done = subprocess.run(
        ["loupe", "-e", SCRIPT, "--json", "--out", run],
        stdout=subprocess.PIPE,
        check=True,
    )
    result = json.loads(done.stdout)

    with np.load(run / "arrays.npz") as arrays:
        scores = arrays["scores"]
    heads = pd.DataFrame(result["metrics"]["heads"])  # JSON keeps text as text
    # Without dtype, head 10.10 would become the number 10.1.
    table = pd.read_csv(run / "table-1-heads.csv", dtype={"head": str})

assert scores.tolist() == [[0.25, 0.5], [0.75, 1]]
assert list(heads["head"]) == list(table["head"]) == ["10.1", "10.10"]
print(heads)
