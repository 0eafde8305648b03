"""Operator descriptions: one NNAPI operation and its operands, as JSON."""

from gatescope.formats.nnapi_json.reader import read

__all__ = ["read"]
