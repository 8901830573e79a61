from functools import partial
from typing import Any

from torch import nn

from kgframework.facts import Schema
from kgframework.models.base import ProductModel
from kgframework.models.blocks.masked import A, Layout, MaskedModel, O, R, S
from kgframework.models.features import lookup_or_features
from kgframework.models.presets import defaults_from

small_normal = partial(nn.init.trunc_normal_, std=0.02, a=-0.04, b=0.04)


class GRAN(MaskedModel, ProductModel):
    """GRAN (Wang et al., Findings of ACL 2021): a transformer over the tokens s, r, o, a_i, v_i of a masked fact.

        α_ij = softmax_j(Q x_i · (K x_j + a^K_τ(i,j)) / √d_head)        z_i = Σ_j α_ij (V x_j + a^V_τ(i,j))

    with four edge types τ: r-s, r-o, r-a_i and a_i-v_i. Here r is the sum of the subject's and the object's role
    vectors, and roles have no output bias. The other keywords are `MaskedModel`'s.
    """

    @defaults_from("gran")
    def __init__(self, schema: Schema, dim: int, **scorer: Any) -> None:
        encoder = lookup_or_features(schema, entity=dim, role=dim, bias=True, init=small_normal)
        super().__init__(encoder, Layout([(R, S), (R, O), (R, A)], typed=False, twin_roles=False), dim, **scorer)
