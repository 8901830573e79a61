"""A fact as the qualifier models read it: a triple (s, r, o), and a pair (a, v) of key and value for each other slot.

The predicate r is the vector of the subject's role, and its inverse that of the object's role.
"""

import torch
from torch import Tensor

from kgframework.facts import FURTHER, OBJECT, SUBJECT, Query
from kgframework.models.tables import Embedded


def asked_part(query: Query) -> Tensor:
    """[B] What each row asks for: SUBJECT, OBJECT, or FURTHER for any value."""
    return query.kind.gather(1, query.hidden_slot[:, None]).squeeze(1).clamp_max(FURTHER)


def triple(query: Embedded) -> Tensor:
    """[B, 3, d] The vectors s, r and o."""
    subject, object_ = ((query.ids.kind == kind)[..., None].to(query.entity.dtype) for kind in (SUBJECT, OBJECT))
    parts = query.entity * subject, query.role * subject, query.entity * object_
    return torch.stack([part.sum(1) for part in parts], dim=1)


def least_qualifier(query: Embedded, terms: Tensor) -> tuple[Tensor, Tensor]:
    """Split an element-wise minimum over qualifiers into what a candidate moves and what it leaves.

    `terms` [B, n, w] has each slot's share of a linear map of the triple and that pair. If the candidate adds x to
    the map, the minimum is min(moved + x, fixed), each [B, w]: in the triple it moves all pairs, as a value its own.
    """
    ids = query.ids
    rest = terms.masked_fill(((ids.kind < FURTHER) | ids.is_hidden)[..., None], torch.inf).amin(1)
    asks_value = (asked_part(ids) == FURTHER)[:, None]
    return torch.where(asks_value, query.at_hidden(terms), rest), rest.masked_fill(~asks_value, torch.inf)


def as_object_query(query: Embedded) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Any query as (anchor, predicate, ?) with qualifiers: two vectors [B, d], then keys and values [B, n - 2, d].

    An object is asked as (s, r, ?) and a subject as (o, r⁻¹, ?). Models of this form have no published way to ask for
    a value. We ask (s, a, ?), and make the object one more qualifier, with its role as the key.
    """
    ids, part = query.ids, asked_part(query.ids)
    is_anchor = ids.kind == torch.where(part == SUBJECT, OBJECT, SUBJECT)[:, None]
    order = torch.where(is_anchor, 0, torch.where(ids.is_hidden, 1, 2)).argsort(dim=1, stable=True)
    role, entity = (x.gather(1, order[..., None].expand_as(x)) for x in (query.role, query.entity))
    return entity[:, 0], torch.where((part == FURTHER)[:, None], role[:, 1], role[:, 0]), role[:, 2:], entity[:, 2:]


def complex_product(x: Tensor, y: Tensor) -> Tensor:
    """The halves of a vector are its real and imaginary parts."""
    (a, b), (c, d) = x.chunk(2, dim=-1), y.chunk(2, dim=-1)
    return torch.cat([a * c - b * d, a * d + b * c], dim=-1)
