"""The public benchmarks: where each is published, and which bytes its files hold."""

import hashlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Benchmark:
    format: str
    address: str | None  # of the folder that holds the files, or of one pickle or .tar.gz that holds them all
    credit: str
    pickle: str | None = None  # the checksum of that pickle
    paths: dict[str, str] = field(default_factory=dict)  # under the address, for files that have another name there
    columns: str | None = None  # where the format alone does not say what they are


@dataclass(frozen=True)
class Rebuilt:
    """A benchmark that is made from another."""

    parent: str
    checksum: str  # of the dataset that results


def _github(repository: str, commit: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}"


_HYSAE = _github("LZ-LAB/HySAE", "460cfbcefdf34142ff81395b474fb057eb982261")
_WIKIPEOPLE = _github("gsp2014/WikiPeople", "c8549734a774365000b92ed3b22a3b411572f4d1")
_HYPE = _github("ServiceNow/HypE", "2fecf70ecc312ded4cc3f2539e34b41436a2a5a0")
_STARE = _github("migalkin/StarE", "f40a5ee082d61851477e9870c21e991c7d91deb3")
_KHG = _github("LZ-LAB/KHG-Datasets", "89dd51ce674d385b249640866e0b1e8394e427a0")
_PYKEEN = _github("pykeen/pykeen", "05c7bbb20c952f3e5e958e694344ace4005b1bbb")
_GMPNN = _github("naganandy/G-MPNN-R", "04564c059e6e8cfc08edb27403dfe6bb89ba8bab")
_MAYPL = _github("bdi-lab/MAYPL", "43c427ee65ac8add22e93480d929715b43883b75")
_INGRAM = _github("bdi-lab/InGram", "f2554dd0c684bad71d3e01d534f2f7814cf28644")
_RED_GNN = _github("LARS-research/RED-GNN", "c9badffdfe6b46dd94849ea843734a5b3d830c57")
_HYNT = _github("bdi-lab/HyNT", "b78654a36cee43f31396ccdc0cb801275e42bec2")
_MAKER = _github("zjukg/MaKEr", "ccb65d0df209218328e2fce9ae95454af94f929f")
_CONVE = _github("TimDettmers/ConvE", "f3c0eb286025410fa5b4c04696c918264163d0ca")
_CODEX = _github("tsafavi/codex", "3132e426c2a6b643b70bad679905a3a6270be440")
_GRAIL = _github("kkteru/grail", "2a3dffa719518e7e6250e355a2fb37cd932de91e")


def _grail(folder: str) -> Benchmark:
    """The graph that is asked about lies in a twin folder, whose train file is its support."""
    twin = {"msg.txt": "train.txt", "valid.txt": "valid.txt", "test.txt": "test.txt"}
    paths = {"train.txt": f"{folder}/train.txt"} | {file: f"{folder}_ind/{name}" for file, name in twin.items()}
    return Benchmark("triples", f"{_GRAIL}/data", "Teru, Denis and Hamilton, ICML 2020", paths=paths)


BENCHMARKS = {
    "fb_auto": Benchmark("tuples", f"{_HYSAE}/data/FB-AUTO", "Fatemi et al., IJCAI 2020"),
    "jf17k": Benchmark("tuples", f"{_HYSAE}/data/JF17K", "Wen et al., IJCAI 2016"),
    "jf17k_3": Benchmark("tuples", f"{_HYSAE}/data/JF17K-3", "Liu, Yao and Li, WWW 2020"),
    "jf17k_4": Benchmark("tuples", f"{_HYSAE}/data/JF17K-4", "Liu, Yao and Li, WWW 2020"),
    "jf17k_5": Benchmark("tuples", f"{_HYSAE}/data/JF17K-5", "JF17K, as distributed with HySAE"),
    "jf17k_hype": Benchmark("tuples", f"{_HYPE}/data/JF17K", "Wen et al., IJCAI 2016; Fatemi et al., IJCAI 2020"),
    "jf17k_statements": Benchmark("statements", f"{_STARE}/data/clean/jf17k", "Galkin et al., EMNLP 2020"),
    "m_fb15k": Benchmark("tuples", f"{_HYPE}/data/M-FB15K", "Fatemi et al., IJCAI 2020"),
    "wikipeople": Benchmark("tuples", f"{_HYSAE}/data/WikiPeople", "Guan et al., WWW 2019"),
    "wikipeople_partial": Benchmark("tuples", None, "Guan et al., WWW 2019; Rosso et al., WWW 2020"),
    "wikipeople_3": Benchmark("tuples", f"{_HYSAE}/data/WikiPeople-3", "Liu, Yao and Li, WWW 2020"),
    "wikipeople_4": Benchmark("tuples", f"{_HYSAE}/data/WikiPeople-4", "Liu, Yao and Li, WWW 2020"),
    "wikipeople_json": Benchmark("json", f"{_WIKIPEOPLE}/WikiPeople", "Guan et al., WWW 2019"),
    "wd50k": Benchmark("statements", f"{_STARE}/data/clean/wd50k/statements", "Galkin et al., EMNLP 2020"),
    "wd50k_33": Benchmark("statements", f"{_STARE}/data/clean/wd50k_33/statements", "Galkin et al., EMNLP 2020"),
    "wd50k_66": Benchmark("statements", f"{_STARE}/data/clean/wd50k_66/statements", "Galkin et al., EMNLP 2020"),
    "wd50k_100": Benchmark("statements", f"{_STARE}/data/clean/wd50k_100/statements", "Galkin et al., EMNLP 2020"),
    "wn18rr": Benchmark("tuples", f"{_KHG}/Datasets/WN18RR", "Dettmers et al., AAAI 2018"),
    "fb15k_237": Benchmark("triples", f"{_CONVE}/FB15k-237.tar.gz", "Toutanova and Chen, CVSC 2015"),
    "codex_s": Benchmark("triples", f"{_CODEX}/data/triples/codex-s", "Safavi and Koutra, EMNLP 2020"),
    "nations": Benchmark("triples", f"{_PYKEEN}/src/pykeen/datasets/nations", "Rummel, as distributed with PyKEEN"),
    "umls": Benchmark("triples", f"{_PYKEEN}/src/pykeen/datasets/umls", "McCray, as distributed with PyKEEN"),
    "jf_ind": Benchmark("tuples", f"{_GMPNN}/GMPNN/data/JF-IND", "Yadati, NeurIPS 2020"),
    "wp_ind": Benchmark("tuples", f"{_GMPNN}/GMPNN/data/WP-IND", "Yadati, NeurIPS 2020"),
    "wd20k100_v1": Benchmark("statements", f"{_MAYPL}/data/WD20K100v1", "Ali et al., ISWC 2021"),
    "nl_100": Benchmark("triples", f"{_INGRAM}/data/NL-100", "Lee, Chung and Whang, ICML 2023"),
    "wk_100": Benchmark("triples", f"{_INGRAM}/data/WK-100", "Lee, Chung and Whang, ICML 2023"),
    "fb_100": Benchmark("triples", f"{_MAYPL}/data/FB-100", "Lee, Chung and Whang, ICML 2023"),
    **{
        f"grail_{name}_v{version}": _grail(f"{folder}_v{version}")
        for name, folder in {"fb": "fb237", "wn": "WN18RR", "nell": "nell"}.items()
        for version in (1, 2)
    },
    "icews14": Benchmark(
        "statements",
        f"{_RED_GNN}/Temporal/interpolation/data/ICEWS14_TeMP",
        "García-Durán, Dumančić and Niepert, EMNLP 2018",
        columns="subject,relation,object,day",
    ),
    "hn_yg": Benchmark("statements", f"{_HYNT}/data/HN-YG", "Chung, Lee and Whang, KDD 2023"),
    "fb_ext": Benchmark(
        "triples",
        f"{_MAKER}/data/fb_ext.pkl",
        "Chen et al., IJCAI 2022",
        "d6ecf8cca93383dd81ab432dea2dbbc0077f57018aa7801132b55fd23219bcd8",
    ),
    "nell_ext": Benchmark(
        "triples",
        f"{_MAKER}/data/nell_ext.pkl",
        "Chen et al., IJCAI 2022",
        "d50c7f05ca671bbb3a1a0257f87dfee4ee78f20b295bc7c4f93553baf7442f1f",
    ),
}

REBUILT = {
    "jf_ext": Rebuilt("jf17k", "7c6ed0c70d6f77a9"),
    "wiki_ext": Rebuilt("wikipeople", "8a2a36d972a5b6d3"),
    "wd_ext": Rebuilt("wd50k", "21b9a128fb7d1301"),
    "wikipeople_minus": Rebuilt("wikipeople", "2abff6fa106fdbce"),
    "jf17k_qualifiers": Rebuilt("jf17k", "98a8bd1f4b30e88f"),
}


def dataset_configs() -> dict[str, dict[str, str | None]]:
    """The settings that `dataset=NAME` stands for, for each benchmark."""
    targets = dict.fromkeys(BENCHMARKS, "load.benchmark") | dict.fromkeys(REBUILT, "benchmarks.rebuilt.rebuilt")
    return {
        name: {"_target_": f"kgframework.data.{target}", "name": name, "path": None, "format": None}
        for name, target in targets.items()
    }


@cache
def pinned(name: str) -> dict[str, str]:
    """The checksum of each file of a benchmark: a SHA-256, or `git:` and a git blob hash."""
    lines = map(str.split, Path(__file__).with_name("checksums.txt").read_text().splitlines())
    return {path.removeprefix(f"{name}/"): checksum for path, checksum in lines if path.startswith(f"{name}/")}


def matches(path: Path, checksum: str) -> bool:
    if not path.is_file():
        return False
    content = path.read_bytes()
    if checksum.startswith("git:"):
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == checksum.removeprefix("git:")
    return hashlib.sha256(content).hexdigest() == checksum
