"""Witness: how its parts are trained, and how they answer."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import UNSEEN, Graph, Query, Schema
from kgframework.keys import fact_keys, query_keys
from kgframework.models.base import Ensemble, Model
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Tables
from kgframework.models.witness.embedding import Embedding
from kgframework.models.witness.evidence import Evidence, Inputs, Logits, Shortlist
from kgframework.models.witness.features import FEATURES, SQUARE_FEATURES
from kgframework.models.witness.paths import Anchors
from kgframework.models.witness.reranker import Reranker
from kgframework.tensors import NONE

log = logging.getLogger(__name__)

TRUSTS = 1.0, 0.6, 0.3, 0.1  # weights of the reranker, among which validation chooses
THINNING = 0.2, 0.4, 0.1, 0.3, 0.5  # the shares of the facts that rehearsals hold out
REASONS = 32  # the most facts that are tried for one explanation
SLIGHT = 1e-3  # a smaller fall in the log-odds of an answer is no reason


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphTables(Tables):
    """What Witness has of a graph. The vectors that it shows are those of the first embedding."""

    evidence: Evidence
    embedded: dict[Embedding, Tables]


class Witness(Ensemble):
    """Embeddings and counted evidence propose a shortlist, and a small network that knows no id reranks it.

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
        dim: int,
        layers: int,
        input_dropout: float,
        dropout: float,
        evidence: bool,
        shortlist: int,
        fanout: int,
        trials: int,
        rehearsals: int,
        cases: int,
        judge_dim: int,
        judge_epochs: int,
        withheld: float,
        squares: int,
    ) -> None:
        super().__init__(nn.Identity())
        embeddings = 0 if schema.inductive else embeddings
        for name, value, least, most in [
            ("dim", dim, 2, 4096),
            ("layers", layers, 0, 64),
            ("folds", folds, 2, 1000),
            ("withheld", withheld, 0.01, 1),
            ("embeddings", embeddings, 0, folds),
            ("shortlist", shortlist, 2, 1024),
            ("fanout", fanout, 0, 64),
            ("squares", squares, 0, 64),
            ("trials", trials, 1, 16384),
            ("rehearsals", rehearsals, 1, 1000),
            ("cases", cases, 1, 10**6),
            ("judge_epochs", judge_epochs, 1, 1000),
        ]:
            if not least <= value <= most:
                raise UserError(f"model.{name} must lie between {least} and {most}, not {value}.")
        if not (embeddings or evidence):
            raise UserError("model.evidence=false needs an embedding, and so a dataset that is not inductive.")
        self.embeddings: Sequence[Embedding] = nn.ModuleList(  # type: ignore[assignment]
            Embedding(schema, dim, layers, input_dropout, dropout, fold, folds) for fold in range(embeddings)
        )
        self.judge = (
            Reranker(len(FEATURES + SQUARE_FEATURES * bool(squares)), judge_dim, judge_epochs) if evidence else None
        )
        self.register_buffer("trust", torch.tensor(0.0 if embeddings else 1.0))
        self.register_buffer("trained", torch.ones(schema.entities, dtype=torch.bool))  # the entities in train
        self.withheld, self.rehearsals, self.cases = withheld, rehearsals, cases
        self.gathering = shortlist, fanout, trials, squares

    # Training

    def parts(self) -> list[Model]:
        return list(self.embeddings)

    def start_epoch(self, graph: Graph, epoch: int, epochs: int) -> None:
        if epoch >= self.withheld * epochs:
            self._fit_judge(graph)
        for embedding in self.embeddings:
            embedding.withholding = self.judge is not None and not self.judge.fitted

    def finish(self, graph: Graph, validate: Callable[[], float]) -> None:
        self.trained = graph.index.degree > 0
        self._fit_judge(graph)  # there were no epochs, or the best one came before the reranker
        if self.judge is not None:
            self._choose_trust(validate)

    @torch.no_grad()
    def _fit_judge(self, graph: Graph) -> None:
        if self.judge is not None and not self.judge.fitted:
            log.info("Fitting the reranker on facts that are held out of train.")
            self.judge.fit(self.eval().holdout_examples(graph))

    def _choose_trust(self, validate: Callable[[], float]) -> None:
        """Scale the reranker's correction down while validation gains by it, or prefers to do without."""
        self.trust.zero_()
        alone = best = validate()
        chosen = 0.0
        for trust in TRUSTS:
            self.trust.fill_(trust)
            mrr = validate()
            if mrr > best or (mrr == best and not chosen):
                chosen, best = trust, mrr
            elif chosen:
                break
        self.trust.fill_(chosen)
        prior = "embeddings" if self.embeddings else "rule score"
        log.info(f"valid MRR {alone:.4f} by the {prior} alone, {best:.4f} with the reranker at weight {chosen:g}")

    def holdout_examples(self, graph: Graph) -> list[tuple[Inputs, Tensor]]:
        """Examples from each embedding's fold, then with no embedding from thinned graphs, until there are enough."""
        keys = fact_keys(graph.facts)
        done: list[tuple[Inputs, Tensor]] = []
        for embedding in self.embeddings:
            done += self._ask(graph, embedding.kept_from(keys), [embedding], self.cases / len(self.embeddings))
        for share in islice(cycle(THINNING), self.rehearsals):
            done += self._ask(graph, torch.rand(len(keys)).to(keys.device) < share, [], self.cases / len(THINNING))
            if sum(len(place) for _, place in done) >= self.cases:
                break
        return done

    def _ask(self, graph: Graph, held: Tensor, blind: list[Embedding], most: float) -> Iterator[tuple[Inputs, Tensor]]:
        """Examples from the facts `held` with the others as evidence, and each answer's place in its shortlist."""
        if held.all() or not held.any():
            return
        facts, tables = graph.facts[held], self.encode(replace(graph, facts=graph.facts[~held]))
        slots = torch.randperm(facts.slots)[: math.ceil(most)].to(held.device)
        for chunk in slots[facts.role[slots].argsort(stable=True)].split(self.queries_per_chunk(tables)):
            queries, asked = facts.queries(chunk)
            listed = self._shortlist(tables, queries, blind)
            yield replace(listed.inputs, features=listed.inputs.features.half()), listed.place(facts.entity[asked])

    # Answering

    def encode(self, graph: Graph) -> GraphTables:
        embedded = {embedding: embedding.encode(graph) for embedding in self.embeddings}
        entity, relation, role = (self.trust.new_empty(n, 0) for n in (graph.entities, graph.relations, graph.roles))
        shown = next(iter(embedded.values()), Tables(entity, relation, role))
        evidence = Evidence(graph, *self.gathering)
        return GraphTables(shown.entity, shown.relation, shown.role, evidence=evidence, embedded=embedded)

    def queries_per_chunk(self, tables: Tables) -> int:
        return min(super().queries_per_chunk(tables), 512 if tables.entity.is_cpu else 2048)  # the paths take room too

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        """The log-probability of being a new answer, or 0 for an answer that the graph holds."""
        assert isinstance(tables, GraphTables)
        if self.embeddings and self.trust == 0 and tables.evidence.graph.rows is None:
            scores = self._logits(tables, queries, self.embeddings).logits.log_softmax(1)
        else:
            scores = self._log_probabilities(self._shortlist(tables, queries, self.embeddings))
        scores[tables.evidence.graph.index.known.answers(torch.cat([query_keys(query) for query in queries]))] = 0
        return scores if candidates is None else scores[:, candidates]

    def answer_scores(self, tables: Tables, queries: list[Query], answers: Tensor) -> Tensor:
        size = self.queries_per_chunk(tables)
        chunks = [query[start : start + size] for query in queries for start in range(0, len(query), size)]
        wanted = answers.split([len(chunk) for chunk in chunks])
        return torch.cat([self.scores(tables, [q]).gather(1, a) for q, a in zip(chunks, wanted, strict=True)])

    @torch.no_grad()
    def explain(self, tables: Tables, query: Query, answer: int) -> list[tuple[int, float]]:
        """The facts without which `answer` would score lower, each with its share of those falls, largest first."""
        assert isinstance(tables, GraphTables)
        graph, known = tables.evidence.graph, tables.evidence.graph.index.known
        if len(stated := known.slot[(known.key == query_keys(query)) & (known.answer == answer)]):
            return [(int(graph.facts.fact[stated[0]]), 1.0)]
        listed = self._shortlist(tables, [query], self.embeddings)
        facts, strength = (column[:REASONS] for column in listed.reasons(answer))
        without = torch.cat([facts.new_tensor([NONE]), facts])
        odds = self._odds(self._shortlist(tables, [query[torch.zeros_like(without)]], self.embeddings, without), answer)
        fall = (odds[0] - odds[1:]) * (odds[0] - odds[1:] > SLIGHT)
        if len(facts) and not fall.any():  # facts that all say the same are missed only together
            kept = torch.ones_like(graph.facts.relation, dtype=torch.bool).index_fill_(0, facts, False)
            rest = self.encode(replace(graph, facts=graph.facts[kept])) if kept.any() else tables
            fall = strength * (odds[0] - self._odds(self._shortlist(rest, [query], self.embeddings), answer) > SLIGHT)
        order = fall.argsort(descending=True, stable=True)[: int(fall.count_nonzero())]
        return list(zip(facts[order].tolist(), (fall[order] / fall.sum()).tolist(), strict=True))

    def _odds(self, listed: Shortlist, answer: int) -> Tensor:
        """[B] Log-odds rise and fall with the score, but still differ where it is close to 0."""
        scores = self._log_probabilities(listed).double()
        return scores[:, answer] - scores.index_fill(1, scores.new_tensor([answer]).long(), -torch.inf).logsumexp(1)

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
        self, tables: GraphTables, queries: list[Query], embeddings: Sequence[Embedding], without: Tensor | None = None
    ) -> Shortlist:
        guess = self._logits(tables, queries, embeddings) if embeddings else None
        return tables.evidence.gather(Anchors.of(queries, tables.evidence.graph, without), guess)

    def _log_probabilities(self, listed: Shortlist) -> Tensor:
        prior = listed.inputs.prior
        judged = prior if self.judge is None else prior.lerp(self.judge(listed.inputs), self.trust).log_softmax(1)
        return (listed.prior + (judged - prior)[:, -1:]).scatter_(1, listed.entity, judged[:, :-1])
