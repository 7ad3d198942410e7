"""Prints the versions of the peers."""

import platform
from importlib.metadata import version

PACKAGES = ("torch", "onnxruntime", "scikit-learn", "numpy")
print(", ".join([f"Python {platform.python_version()}"] + [f"{p} {version(p)}" for p in PACKAGES]))
