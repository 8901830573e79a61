"""Witness: how its parts are trained, and how they answer."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

import torch
from torch import Tensor, nn

from kgframework.errors import NO_TRAIN_FACTS, UserError
from kgframework.facts import UNSEEN, Graph, Query, Schema
from kgframework.keys import fact_keys, filled_keys, query_keys
from kgframework.models.base import Chances, Ensemble, Model
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Tables
from kgframework.models.witness.anchors import Anchors
from kgframework.models.witness.embedding import Embedding
from kgframework.models.witness.estimates import estimates
from kgframework.models.witness.evidence import OUT, Budget, Evidence, Logits, Shortlist
from kgframework.models.witness.features import BASIC
from kgframework.models.witness.holdout import Examples, alone_in_joining, fit, holdout_examples
from kgframework.models.witness.paths import LONGEST
from kgframework.models.witness.reasons import TRIED, by_removal, strongest
from kgframework.models.witness.reranker import Reranker, Verdict, log_odds
from kgframework.tensors import NONE

log = logging.getLogger(__name__)

# Beside 1, validation tries these as the reranker's weight, and as the share of its fit that it keeps.
SHARES = 0.65, 0.4, 0.15
THINNING = 0.2, 0.4, 0.1, 0.3, 0.5  # the shares of the facts that are held out for examples with no embedding
# Added to the log-odds that a query has a further answer, which are learned on queries of which most have one.
ASKED, UNASKED = 1.5, -3.5
REREAD = 20_000  # slots. A larger graph is not read again to confirm that some reasons are missed together
LIMITS = {
    **{"dim": (2, 4096), "layers": (0, 64), "folds": (2, 1000), "withheld": (0.01, 1)},
    **{"shortlist": (2, 1024), "fanout": (0, 64), "squares": (0, 64), "trials": (1, 16384), "reach": (0, 16384)},
    **{"lookups": (0, 256), "rehearsals": (0, 1000), "cases": (0, 10**6), "judge_epochs": (1, 1000)},
}


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphTables(Tables):
    """What Witness has of a graph. The vectors that it shows are those of the first embedding."""

    evidence: Evidence
    embedded: dict[Embedding, Tables]


class Witness(Ensemble):
    """Counted evidence and embeddings propose a shortlist, and a small network that knows no id reranks it.

    An embedding is far surer of the facts that it was trained on than of new ones, so the reranker must not learn from
    those. Each embedding is therefore kept from one fold of the facts until the reranker has learned on these folds,
    and only then trains on all. Inductive data gets no embedding. `conf/model/witness.yaml` explains the arguments.
    """

    reads_support = True
    trust: Tensor
    trained: Tensor

    @defaults_from("witness")
    def __init__(
        self,
        schema: Schema,
        embeddings: int,
        folds: int,
        withheld: float,
        dim: int,
        layers: int,
        input_dropout: float,
        dropout: float,
        evidence: bool,
        shortlist: int,
        fanout: int,
        trials: int,
        squares: int,
        reach: int,
        lookups: int,
        pretrained: bool,
        cases: int,
        rehearsals: int,
        unlinked: bool,
        judge_dim: int,
        judge_layers: int,
        judge_epochs: int,
    ) -> None:
        super().__init__(nn.Identity())
        embeddings = 0 if schema.inductive else embeddings
        for name, (least, most) in (LIMITS | {"embeddings": (0, folds)}).items():
            if not least <= (value := locals()[name]) <= most:
                raise UserError(f"model.{name} must lie between {least} and {most}, not {value}.")
        if not (embeddings or evidence):
            raise UserError("model.evidence=false needs an embedding, and so a dataset that is not inductive.")
        self.embeddings: Sequence[Embedding] = nn.ModuleList(  # type: ignore[assignment]
            Embedding(schema, dim, layers, input_dropout, dropout, fold, folds) for fold in range(embeddings)
        )
        self.budget = Budget(shortlist, fanout, trials, squares, reach, lookups)
        self.judge = Reranker(len(self.budget.features), judge_dim, judge_layers) if evidence else None
        self.pretrained = self.judge is not None and pretrained and self.judge.load_pretrained()
        if evidence and not cases and (embeddings or not self.pretrained):
            raise UserError("model.cases=0 fits nothing, so it needs the pretrained reranker and model.embeddings=0.")
        self.register_buffer("trust", torch.tensor(0.0 if embeddings else 1.0))
        self.register_buffer("trained", torch.ones(schema.entities, dtype=torch.bool))  # the entities in train
        self.withheld, self.rehearsals, self.cases, self.judge_epochs = withheld, rehearsals, cases, judge_epochs
        self.unlinked = unlinked
        if not (evidence and judge_layers):  # only the layers give probabilities
            self.chances = None  # type: ignore[assignment]

    # Training

    def parts(self) -> list[Model]:
        return list(self.embeddings)

    def start_epoch(self, graph: Graph, epoch: int, epochs: int) -> None:
        if epoch >= self.withheld * epochs:
            self._fit_reranker(graph)
        for embedding in self.embeddings:
            embedding.withholding = self.judge is not None and not self.judge.fitted

    def finish(self, graph: Graph, validate: Callable[[], float]) -> None:
        self.trained = graph.index.degree > 0
        self._fit_reranker(graph)  # there were no epochs, or the best one came before the reranker
        if self.judge is not None and self.cases:
            self._choose_by_validation(self.judge, validate)

    @torch.no_grad()
    def _fit_reranker(self, graph: Graph) -> None:
        if self.judge is not None and self.cases and not self.judge.fitted:
            if not len(graph.facts):
                raise UserError(NO_TRAIN_FACTS)
            log.info("Fitting the reranker on facts that are held out of train.")
            fit(self.judge, self.eval().examples(graph), self.judge_epochs, self.pretrained)

    def _choose_by_validation(self, judge: Reranker, validate: Callable[[], float]) -> None:
        """The reranker was fitted beside weaker embeddings than the final ones, and perhaps to a small graph. So its
        correction is scaled down, and then it is moved back towards its pretrained weights, while validation gains."""
        scaled, trust = bool(self.embeddings) or not self.pretrained, 1.0
        self.trust.fill_(trust)
        best = validate()
        if scaled:
            trust, best = _while_gaining(self.trust.fill_, best, validate)
        if self.pretrained:
            fitted = {name: value.clone() for name, value in judge.state_dict().items()}
            kept, best = _while_gaining(partial(judge.blend_with_pretrained, fitted), best, validate)
            log.info(f"The reranker keeps {kept:.0%} of what it has learned from this graph.")
        if scaled:
            self.trust.zero_()
            if (alone := validate()) <= best:
                self.trust.fill_(trust)
            prior = "embeddings" if self.embeddings else "rule score"
            log.info(f"valid MRR {alone:.4f} by the {prior} alone, {best:.4f} with the reranker at weight {trust:g}")

    def examples(self, graph: Graph) -> list[Examples]:
        """From each embedding's fold, with it and without. Thinned graphs add more if the reranker needs them."""
        keys, done = fact_keys(graph.facts), list[Examples]()

        def ask(held: Tensor, *askers: tuple[list[Embedding], float]) -> None:
            rest = replace(graph, facts=graph.facts[~held])
            held = held & alone_in_joining(graph) if self.unlinked else held
            for embeddings, share in askers:
                shortlist = partial(self._shortlist, self.encode(rest), embeddings=embeddings)
                done.extend(holdout_examples(rest, graph.facts[held], math.ceil(share * self.cases), shortlist))

        for embedding in self.embeddings:
            share = 1 / len(self.embeddings)
            ask(embedding.kept_from(keys), ([embedding], share), ([], share / 8))
        for share in islice(cycle(THINNING), 0 if self.pretrained and self.embeddings else self.rehearsals):
            if sum(len(part.answers) for part in done) < self.cases:
                ask(torch.rand(len(keys)).to(keys.device) < share, ([], 1 / len(THINNING)))
        return done

    # Answering

    def encode(self, graph: Graph) -> GraphTables:
        embedded = {embedding: embedding.encode(graph) for embedding in self.embeddings}
        entity, relation, role = (self.trust.new_empty(n, 0) for n in (graph.entities, graph.relations, graph.roles))
        shown = next(iter(embedded.values()), Tables(entity, relation, role))
        evidence = Evidence(graph, self.budget)
        return GraphTables(shown.entity, shown.relation, shown.role, evidence=evidence, embedded=embedded)

    def queries_per_chunk(self, tables: Tables) -> int:
        return min(super().queries_per_chunk(tables), 256 if tables.entity.is_cpu else 2048)  # the paths take room too

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        """The log-probability of being the answer that the graph lacks, or 0 for an answer that it holds."""
        assert isinstance(tables, GraphTables)
        if self.embeddings and self.trust == 0 and tables.evidence.graph.rows is None:
            scores = self._logits(tables, queries, self.embeddings).logits.log_softmax(1)
        else:
            scores = self._all_scores(self._shortlist(tables, queries))
        scores[tables.evidence.index.known.answers(torch.cat([query_keys(query) for query in queries]))] = 0
        return scores if candidates is None else scores[:, candidates]

    def answer_scores(self, tables: Tables, queries: list[Query], answers: Tensor) -> Tensor:
        size = self.queries_per_chunk(tables)
        chunks = [query[start : start + size] for query in queries for start in range(0, len(query), size)]
        wanted = answers.split([len(chunk) for chunk in chunks])
        return torch.cat([self.scores(tables, [q]).gather(1, a) for q, a in zip(chunks, wanted, strict=True)])

    def chances(
        self, tables: Tables, queries: list[Query], without: Tensor | None = None, include: Tensor | None = None
    ) -> Chances:
        listed = self._shortlist(tables, queries, without=without, include=include, trail=LONGEST)
        verdict, out = self._verdict(listed), listed.inputs.prior[:, :-1] < OUT / 2
        true = verdict.true.sigmoid().masked_fill(out, 0)
        asked, unasked = (true * (verdict.open[:, None] + shift).sigmoid() for shift in (ASKED, UNASKED))
        if isinstance(tables, GraphTables) and tables.evidence.graph.table:  # an empty cell is taken to have a value
            asked = true.where(listed.inputs.features[:, :1, BASIC.index("known answers")] == 0, asked)
        scores = verdict.log_p[:, :-1].masked_fill(out, -torch.inf)
        return Chances(
            listed.entity, scores, asked, unasked, partial(strongest, listed), partial(self._all_scores, listed)
        )

    def estimates(self, tables: Tables, queries: list[Query]) -> Tensor:
        assert isinstance(tables, GraphTables)
        return estimates(tables.evidence, Anchors.of(queries, tables.evidence.graph))

    @torch.no_grad()
    def explain(self, tables: Tables, query: Query, answer: int) -> list[tuple[int, float]]:
        assert isinstance(tables, GraphTables)
        graph, wanted = tables.evidence.graph, query.relation.new_tensor([answer])
        if (stated := int(graph.index.fact_with(filled_keys(query_keys(query), query.asked_role, wanted)))) != NONE:
            return [(stated, 1.0)]

        def odds(tables: Tables, without: Tensor) -> Tensor:
            include = wanted.expand_as(without) if self.budget.extended else None
            return self._odds(self._shortlist(tables, [query[0 * without]], None, without, include, cut=False), answer)

        def without_all(facts: Tensor) -> Tensor:
            if self.budget.extended and graph.facts.slots > REREAD:
                return self.trust.new_tensor(-torch.inf)
            kept = torch.ones_like(graph.facts.relation, dtype=torch.bool).index_fill_(0, facts, False)
            rest = self.encode(replace(graph, facts=graph.facts[kept])) if kept.any() else tables
            return odds(rest, torch.full_like(wanted, NONE))

        listed = self._shortlist(tables, [query], include=wanted if self.budget.extended else None, trail=LONGEST)
        return by_removal(strongest(listed, wanted, TRIED), partial(odds, tables), without_all)

    def _odds(self, listed: Shortlist, answer: int) -> Tensor:
        """[B] Log-odds rise and fall with the score, but still differ where it is close to 0."""
        log_p, column = (
            self._verdict(listed).log_p.double(),
            listed.pool.columns_of(torch.full_like(listed.column[:, 0], answer)),
        )
        scores = (listed.prior + (log_p - listed.inputs.prior)[:, -1:]).scatter_(1, listed.column, log_p[:, :-1])
        return scores.gather(1, column[:, None]).squeeze(1) - scores.scatter(1, column[:, None], -torch.inf).logsumexp(
            1
        )

    def _logits(self, tables: GraphTables, queries: list[Query], embeddings: Sequence[Embedding]) -> Logits:
        first, *others = (embedding.scores(tables.embedded[embedding], queries) for embedding in embeddings)
        logits, graph = sum(others, first) / len(embeddings), tables.evidence.graph
        # Support can bring entities and roles of which the embeddings know nothing.
        new = (graph.index.degree > 0) & ~nn.functional.pad(self.trained, (0, graph.entities - len(self.trained)))
        if graph.rows is None and not new.any():
            return Logits(logits)
        lost = [new[query.entity.gather(1, query.visible_slots)].all(1) for query in queries]
        if (rows := graph.rows) is not None:
            lost = [own | (rows.role[query.role] == UNSEEN).any(1) for own, query in zip(lost, queries, strict=True)]
        return Logits(logits, blind=torch.cat(lost)[:, None] | new)

    def _shortlist(
        self,
        tables: Tables,
        queries: list[Query],
        embeddings: Sequence[Embedding] | None = None,
        without: Tensor | None = None,
        include: Tensor | None = None,
        trail: int = 1,
        cut: bool = True,
    ) -> Shortlist:
        """An embedding cannot forget the fact that a query is cut from, so such a query is left to the evidence."""
        assert isinstance(tables, GraphTables)
        asked = Anchors.of(queries, tables.evidence.graph, without, trail)
        if not cut:  # the fact `without` is only no evidence: if it answers the query, that answer stays known
            asked = replace(asked, own=torch.full_like(asked.own, NONE))
        embeddings = self.embeddings if embeddings is None else embeddings
        logits, is_cut = None, (asked.own != NONE)[:, None]
        if embeddings and not is_cut.all():
            logits = self._logits(tables, queries, embeddings)
            if is_cut.any():
                logits = replace(logits, blind=is_cut if logits.blind is None else logits.blind | is_cut)
        return tables.evidence.gather(asked, logits, include)

    def _verdict(self, listed: Shortlist) -> Verdict:
        """The reranker's, scaled down by `trust` where there are embeddings or it was fitted from the start."""
        prior = listed.inputs.prior
        if self.judge is None:
            return Verdict(prior, log_odds(prior), prior[:, 0])
        verdict = self.judge(listed.inputs)
        trust = self.trust.where(listed.inputs.embedded[:, None], 1) if self.pretrained else self.trust
        log_p = prior.lerp(verdict.log_p, trust).log_softmax(1)
        return Verdict(log_p, verdict.true + log_odds(log_p) - log_odds(verdict.log_p), verdict.open)

    def _all_scores(self, listed: Shortlist) -> Tensor:
        """[B, N] Entities that are not on the shortlist keep their order."""
        log_p = self._verdict(listed).log_p
        rest = listed.pool.spread(listed.prior) + (log_p - listed.inputs.prior)[:, -1:]
        return rest.scatter_(1, listed.entity, log_p[:, :-1])


def _while_gaining(apply: Callable[[float], object], best: float, validate: Callable[[], float]) -> tuple[float, float]:
    """From the value 1, which has the MRR `best`, go down `SHARES` until one is no better. Returns the best of both."""
    chosen = 1.0
    for value in SHARES:
        apply(value)
        if (mrr := validate()) <= best:
            break
        chosen, best = value, mrr
    apply(chosen)
    return chosen, best
