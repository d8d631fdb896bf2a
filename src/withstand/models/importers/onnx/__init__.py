"""ONNX models. `running.py` runs any graph, and the other files read the geometry of those that have one."""

from withstand.models.importers.onnx.importer import IMPORTER

__all__ = ["IMPORTER"]
