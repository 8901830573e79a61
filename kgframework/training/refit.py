"""Training anew on train and valid, with the choices that validation made in a first training on train alone."""

from dataclasses import replace

from kgframework.data.splits import among
from kgframework.facts import Dataset, Facts, Split
from kgframework.training.module import LinkPredictor


def with_valid(dataset: Dataset) -> Dataset:
    """Valid joins train, but for those of its facts that train or test holds too."""
    train, valid, test = dataset.train.facts, dataset.valid.facts, dataset.test.facts
    graph = replace(dataset.train, facts=Facts.cat([train, valid[~among(valid, Facts.cat([train, test]))]]))
    return replace(dataset, train=graph, valid=Split(graph, valid[:0]), test=Split(graph, test), refit=True)


class Refit(LinkPredictor):
    """Follows the first training's schedule as far as its best epoch, and ranks no valid fact.

    An ensemble that asks for the validation MRR is told what it was told the first time, and so chooses as it did then.
    """

    def __init__(self, untrained: LinkPredictor, best_epoch: int, consulted: list[float]) -> None:
        super().__init__(untrained.model, untrained.recipe, untrained.seed, untrained.rank_relations)
        self.last_epoch, self.answers = best_epoch, iter(consulted)

    def validation_mrr(self) -> float:
        return next(self.answers)

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        self.trainer.should_stop |= len(self.progress.history) >= self.last_epoch

    def _log(self, values: dict[str, float]) -> None:
        """The first training's curves keep their names."""
        self.logged |= values
        super()._log({f"refit/{key}" if self.trainer.training else key: value for key, value in values.items()})
