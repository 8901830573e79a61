"""Relation prediction: hide the relation and its roles, and rank it among all."""

import torch
from torch import Tensor

from kgframework.evaluation.metric import gather_ranks
from kgframework.evaluation.ranks import filtered_rank
from kgframework.evaluation.whole_facts import Forms, relation_scores
from kgframework.facts import Facts, Split
from kgframework.index import KnownAnswers
from kgframework.models.base import Model
from kgframework.tensors import scramble

FACTS_PER_CHUNK = 64


def _tuple_keys(facts: Facts) -> Tensor:
    """[F] Equal for facts with the same entities in the same order."""
    return torch.zeros_like(facts.relation).index_add_(0, facts.fact, scramble((facts.position << 32) + facts.entity))


@torch.no_grad()
def rank_relations(model: Model, split: Split, known: Facts) -> Tensor:
    """[F] The rank of each fact's relation. Other relations that are known to join the same entities do not compete."""
    facts, graph = split.facts, split.graph
    tables = model.eval().encode(graph)
    key, order = _tuple_keys(known).sort(stable=True)
    joined_by, keys = KnownAnswers(key, order, known.relation[order]), _tuple_keys(facts)
    ranks = torch.empty(len(facts), dtype=torch.float64, device=keys.device)

    def rank_arity(arity: int, asked: Tensor) -> Tensor:
        forms, entities = Forms.of(graph.facts, arity), facts[asked].entity.view(-1, arity)

        def rank(chunk: Tensor) -> Tensor:
            scores = relation_scores(model, tables, graph, forms, entities[chunk])
            return filtered_rank(scores, facts.relation[asked[chunk]], joined_by.answers(keys[asked[chunk]]))

        return gather_ranks(torch.arange(len(asked), device=keys.device), FACTS_PER_CHUNK, rank)

    for arity in facts.arity.unique().tolist():
        asked = (facts.arity == arity).nonzero().squeeze(1)
        ranks[asked] = rank_arity(arity, asked)
    return ranks
