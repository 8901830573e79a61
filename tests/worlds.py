"""Facts by name, for tests that compare datasets with plain Python sets."""

import random

from kgframework.data.named import decode


def named(dataset, facts):
    return [(signature.relation, *entities) for signature, entities in decode(facts, dataset.vocabulary)]


def names_in(facts):
    return {name for fact in facts for name in fact}


def random_tuples(seed, count=150, entities=40, relations=6):
    """Tuples of arities 2 to 4, with repeated facts, repeated entities and some rare names."""
    rng = random.Random(seed)
    chosen = (int(rng.random() * relations) for _ in range(count))
    return [(f"rel{r}", *(f"n{int(rng.random() ** 2 * entities)}" for _ in range(2 + r % 3))) for r in chosen]


def write(path, rows, delimiter="\t"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(delimiter.join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def facts_of(source):
    """Each fact that was read as its relation and its (role, entity) pairs."""
    return [(s.relation, *zip(s.roles, names, strict=True)) for s, names in decode(source.facts, source.vocabulary)]
