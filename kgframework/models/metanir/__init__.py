"""MetaNIR and its ablations."""

from kgframework.models.metanir.model import MetaNIR

__all__ = ["MetaNIR"]
