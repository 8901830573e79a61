"""MetaNIR's role graph: how the roles of a graph stand to each other, whatever their names."""

import torch
from torch import Tensor

from kgframework.facts import FURTHER, Graph

CLASSES = "sov"  # subject, object, any other slot
# A pattern is (link, class of the source, class of the target). A fact has one subject and one object.
PATTERNS = [
    (link, source, target)
    for link in ("fact", "entity")
    for source in CLASSES
    for target in CLASSES
    if link == "entity" or source != target or source == "v"
]
_COLUMNS = [CLASSES.index(t) * 6 + (link == "entity") * 3 + CLASSES.index(s) for link, s, t in PATTERNS]


def pattern_counts(graph: Graph) -> Tensor:
    """[roles, 16] How many edges of each of the `PATTERNS` enter each role.

    Any two slots that lie in one fact, or that hold one entity, give an edge each way between their roles. A hub makes
    these edges quadratic in number, so they are counted per slot and never listed, which is linear in the slots.
    """
    facts = graph.facts
    slot_class = facts.kind.clamp_max(FURTHER)
    own = torch.eye(3, device=slot_class.device).index_select(0, slot_class)  # [S, 3]

    def others(group: Tensor, groups: int) -> Tensor:
        return own.new_zeros(groups, 3).index_add_(0, group, own).index_select(0, group) - own

    sources = torch.cat([others(facts.fact, len(facts)), others(facts.entity, graph.entities)], dim=1)  # [S, 6]
    counts = torch.zeros(graph.roles * 3, 6, dtype=torch.float64, device=own.device)  # exact, so order cannot matter
    counts.index_add_(0, facts.role * 3 + slot_class, sources.double())
    return counts.view(graph.roles, 18)[:, _COLUMNS].float()
