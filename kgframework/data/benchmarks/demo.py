"""An invented world of scholars and actors, as large as wanted.

People live in circles. A circle has a city, an institute, a field, a few years and a few works, and most facts about
a person agree with the circle, so what is known of some members tells of the others.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

from kgframework.data.assemble import assemble, split
from kgframework.data.cut import ask
from kgframework.data.named import NamedFact, Numbering, from_tuple
from kgframework.errors import UserError
from kgframework.facts import Dataset, Facts

_FIELDS = ("Physics", "Chemistry", "Medicine", "Literature", "Geology", "Music", "Botany", "History")
_POSTS = ("professor", "dean", "lecturer", "curator", "librarian")
_PARTS = ("hero", "villain", "narrator", "detective", "doctor")
_SYLLABLES = [consonant + vowel for vowel in "aoeiu" for consonant in "mlrndtvsbk"]
_PEOPLE = 10  # in a circle

MAX_SIZE = 50_000_000


def demo(size: int = 2500, seed: int = 0) -> Dataset:
    """`size` facts of arities 2 to 5, over about a fifth as many entities."""
    number = Numbering()
    facts = _first(size, _world(seed), number)
    return split(number.vocabulary, facts, 0.1, 0.1, seed)


def demo_inductive(size: int = 1500, seed: int = 0) -> Dataset:
    """About `size` train facts. Valid and test are other circles, and have a relation that train lacks."""
    number, world = Numbering(), _world(seed)
    first = _first(size, world, number)
    others = [number(islice(world, size // 2)) for _ in range(2)]
    withheld = first.relation == number.vocabulary.relations.ids["worked_with"]
    train, among_seen = first[~withheld], first[withheld]
    half = len(among_seen) // 2
    graphs = Facts.cat([others[0], among_seen[:half]]), Facts.cat([others[1], among_seen[half:]])
    (valid_support, valid), (test_support, test) = (ask(graph, train, 0.25, seed) for graph in graphs)
    return assemble(number.vocabulary, train, valid, test, (valid_support, test_support))


def _first(size: int, world: Iterator[NamedFact], number: Numbering) -> Facts:
    if not isinstance(size, int) or not 100 <= size <= MAX_SIZE:
        raise UserError(f"The demo's size is a whole number of facts from 100 to {MAX_SIZE:,}, not {size}.")
    return number(islice(world, size))


def _world(seed: int) -> Iterator[NamedFact]:
    draw = random.Random(seed).random  # the one method whose sequence Python keeps from version to version
    for circle in count():
        yield from map(from_tuple, _circle(circle, draw))


def _circle(circle: int, draw: Callable[[], float]) -> Iterator[tuple[str, ...]]:
    def any_of(options: Sequence[str]) -> str:
        return options[int(draw() * len(options))]

    people = [_name(circle * _PEOPLE + member) for member in range(_PEOPLE)]
    city, institute, field = f"{_name(circle + 1)}ville", f"{_name(circle + 1)}_Institute", _FIELDS[circle % 8]
    books = [f"{person}_on_{field}" for person in people[:2]]
    film = f"A_Night_in_{city}"
    first_year = 1903 + circle * 7 % 30
    years = [str(first_year + step) for step in range(3)]
    yield "located_in", institute, city
    for member, person in enumerate(people):
        year, post, part = years[member % 3], _POSTS[member % 5], _PARTS[member % 5]
        mentor = people[member % 2] if member > 1 else people[1 - member]
        yield "award", person, f"{field}_Prize", year
        yield "works_in", person, field
        yield "born_in", person, city if draw() < 0.9 else f"{_name(int(draw() * (circle + 1)) + 1)}ville"
        yield "studied", person, institute, field, mentor
        yield "held_post", person, post, institute, year, str(int(year) + 4)
        yield "wrote", person, books[member % 2], year
        yield "cast", film, person, part
        if draw() < 0.4 and (friend := any_of(people)) != person:
            yield "worked_with", person, friend, institute


def _name(number: int) -> str:
    """A different name for each number."""
    if number == 0:
        return "Curie"
    syllables = [_SYLLABLES[number * 7 % 50]]
    rest = number // 50
    while rest or len(syllables) < 3:
        syllables.append(_SYLLABLES[(rest + number % 50 * (4 * len(syllables) + 7)) % 50])
        rest //= 50
    return "".join(syllables).capitalize()
