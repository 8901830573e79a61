"""Role prediction: show a fact's entities, and rank the role of one of them among all."""

from dataclasses import replace

import torch
from torch import Tensor

from kgframework.evaluation.entities import rank_slots
from kgframework.facts import FURTHER, HIDDEN, QUALIFIER, Facts, Query, Split
from kgframework.index import KnownAnswers
from kgframework.keys import slot_keys
from kgframework.models.base import Model


def role_keys(facts: Facts) -> Tensor:
    """[S] Equal for slots whose roles are asked by the same query, as `Query.asking_role` poses it."""
    own = facts.kind != QUALIFIER
    # A relation's own roles are hidden together, so only their places tell them apart. These lie below every id.
    place = HIDDEN - 1 - facts.kind - facts.position * (facts.kind == FURTHER)
    # With roles and entities changing sides, the keys of entity queries serve.
    shown = replace(facts, role=facts.entity, entity=facts.role)
    blank = replace(shown, relation=torch.full_like(facts.relation, HIDDEN), entity=place.where(own, facts.role))
    return slot_keys(blank).where(own, slot_keys(shown))


def role_candidates(split: Split) -> Tensor:
    """[roles] Marks the roles of a split's own graph: those of its support and of its held-out facts."""
    return torch.cat([split.graph.facts.role, split.facts.role]).bincount(minlength=split.graph.roles) > 0


@torch.no_grad()
def role_ranks(model: Model, split: Split, known: Facts, draws: int = 0) -> Tensor:
    """[S, 1 + draws] The filtered and the sampled ranks of the role in every slot."""
    facts, keys = split.facts, role_keys(split.facts)
    key, slot = role_keys(known).sort(stable=True)
    played = KnownAnswers(key, slot, known.role[slot])
    tables = model.eval().encode(split.graph)

    def ask(queries: list[Query], asked: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        entities = facts.entity[asked].split([len(query) for query in queries])
        queries = [query.asking_role(entity) for query, entity in zip(queries, entities, strict=True)]
        assert model.role_scores
        return model.role_scores(tables, queries), facts.role[asked], played.answers(keys[asked])

    slots = torch.arange(facts.slots, device=keys.device)
    return rank_slots(split, slots, ask, role_candidates(split), model.queries_per_chunk(tables), draws)
