"""Writes each of the ONNX project's node tests to a folder of its own: python nodes.py FOLDER"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

warnings.simplefilter("ignore")
np.seterr(all="ignore")
for case in load_model_tests(kind="node"):
    folder = Path(sys.argv[1], case.name)
    folder.mkdir()
    assert case.model is not None and case.data_sets is not None
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    for kind, values in zip(("input", "output"), case.data_sets[0]):
        for i, value in enumerate(values):
            if isinstance(value, (np.ndarray, np.generic)):
                value = onnx.numpy_helper.from_array(np.asarray(value))
            if isinstance(
                value, onnx.TensorProto
            ):  # the model of any other is refused for its type
                (folder / f"{kind}_{i}.pb").write_bytes(value.SerializeToString())
