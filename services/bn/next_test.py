"""This module finds which test would say most about a UTI, and how each of its results would move the probability."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from math import log2, prod
from typing import NamedTuple

import numpy as np

from febris.services.bn.groups import CONTEXT, LATENT, family_of, size_of, spread
from febris.services.bn.network import Array, Tables, structure
from febris.services.bn.plan import Evidence, InferencePlan
from febris.shared.modelling.assessment import NextTest

CULTURE = "the urine culture"

_HUBS = CONTEXT + LATENT
_CULTURE_NODES = ("EColi", "OtherGramNeg", "GramPos")
_POSITIVE, _NEGATIVE = 0, 1  # the states of a culture node
_GROWTHS = {
    "no growth": (_NEGATIVE, _NEGATIVE, _NEGATIVE),
    "E. coli": (_POSITIVE, _NEGATIVE, _NEGATIVE),
    "another gram-negative": (_NEGATIVE, _POSITIVE, _NEGATIVE),
    "a gram-positive": (_NEGATIVE, _NEGATIVE, _POSITIVE),
}


class _Candidate(NamedTuple):
    """A _Candidate is a test that may be suggested, unless one of its concepts has a result already."""

    name: str
    concepts: tuple[str, ...]
    results: tuple[str, ...]
    """These put into words each of its node's states but NotDone, which is always the last."""


_CANDIDATES = {
    "Urin_Nitrite": _Candidate("a dipstick for nitrite", ("urine-nitrite",), ("positive", "negative")),
    "Urin_LeucEst": _Candidate(
        "a dipstick for leucocyte esterase", ("urine-esterase",), ("3+", "2+", "trace or 1+", "negative")
    ),
    "Urin_Leuc": _Candidate(
        "urine microscopy for white cells",
        ("urine-wbc", "urine-wbc-per-volume"),
        ("over 100 per µL", "10 to 100 per µL", "under 10 per µL"),
    ),
    "Microscopy_bacts": _Candidate(
        "urine microscopy for bacteria", ("urine-bacteria",), ("many", "moderate", "few", "none")
    ),
    "CRPLevel": _Candidate("CRP", ("crp",), ("over 70 mg/L", "15 to 70 mg/L", "under 15 mg/L")),
    "WCCLevel": _Candidate(
        "a blood white cell count", ("wbc", "neutrophils"), ("over 18 ×10⁹/L", "10 to 18 ×10⁹/L", "under 10 ×10⁹/L")
    ),
    "NeutLevel": _Candidate(
        "a blood neutrophil count", ("neutrophils",), ("over 15 ×10⁹/L", "8 to 15 ×10⁹/L", "under 8 ×10⁹/L")
    ),
    "UltraSound": _Candidate("an ultrasound of the kidneys", ("renal-ultrasound",), ("abnormal", "no abnormality")),
}
_CULTURE_TEST = _Candidate(CULTURE, concepts=(), results=(*_GROWTHS, "several"))


def _entropy(chance: float) -> float:
    """Return the uncertainty, in bits, of something that has this chance."""
    return -sum(share * log2(share) for share in (chance, 1 - chance) if share > 0)


class _Outcome(NamedTuple):
    """An _Outcome is one result of a test, with its chance and the probability of a UTI that it would lead to."""

    words: str
    chance: float
    uti: float


def _information_from(name: str, results: Collection[str], with_uti: list[float], without: list[float]) -> NextTest:
    """Return what a test is expected to tell, from the weight of each of its results with a UTI and without one."""
    total = sum(with_uti) + sum(without)
    outcomes = [
        _Outcome(words, chance=(ill + well) / total, uti=ill / (ill + well))
        for words, ill, well in zip(results, with_uti, without, strict=True)
        if ill + well > 0
    ]
    bits = _entropy(sum(with_uti) / total) - sum(outcome.chance * _entropy(outcome.uti) for outcome in outcomes)
    rounded = tuple([(outcome.words, round(outcome.chance, 4), round(outcome.uti, 4)) for outcome in outcomes])
    return NextTest(name, bits=round(max(bits, 0.0), 4), results=rounded)


def _chances_of_culture_results(tables: Tables) -> Array:
    """Return the chance of each of _GROWTHS, and last of several organisms, for each combination of the hubs."""
    e_coli, other, gram_positive = (spread(tables[name], family_of(name), (name, *_HUBS)) for name in _CULTURE_NODES)
    listed = np.array([e_coli[a] * other[b] * gram_positive[c] for a, b, c in _GROWTHS.values()])
    several = np.maximum(1 - listed.sum(0, keepdims=True), 0)
    return np.concatenate([listed, several])


def _still_to_do(evidence: Evidence, done: Collection[str | None]) -> Iterator[str]:
    """Yield the node of each test that has no result yet, and CULTURE if that has none."""

    def is_measured(node: str) -> bool:
        return evidence.get(node, "NotDone") != "NotDone"

    for node, test in _CANDIDATES.items():
        if is_measured(node) or any(concept in done for concept in test.concepts):
            continue
        # A neutrophil count comes with a white cell count: it needs one, and shows that one was made.
        if node == "NeutLevel" and not is_measured("WCCLevel"):
            continue
        if node == "WCCLevel" and is_measured("NeutLevel"):
            continue
        yield node
    if not any(name in evidence for name in _CULTURE_NODES):
        yield CULTURE


class Adviser:
    """An Adviser ranks the tests that could still be done by how much each is expected to say about a UTI.

    Given the hubs, each test is independent of all other evidence, so one joint distribution serves them all.
    """

    def __init__(self, plan: InferencePlan) -> None:
        self._plan = plan
        self._given_hubs = lru_cache(maxsize=None)(self._chances_given_hubs)

    def _chances_given_hubs(self, node: str, white_cells: str | None) -> Array:
        """Return the chance of a test's results, by context, result, cause of UTI, and the other latent hubs."""
        tables = self._plan.tables
        if node == CULTURE:
            found = _chances_of_culture_results(tables)
        elif node == "NeutLevel":
            given_white_cells = tables[node][structure()["WCCLevel"].states.index(white_cells or "")]
            found = spread(given_white_cells, family_of(node)[1:], (node, *_HUBS))[:-1]
        else:
            found = spread(tables[node], family_of(node), (node, *_HUBS))[: len(_CANDIDATES[node].results)]
        whole = np.broadcast_to(found, (len(found), *map(size_of, _HUBS)))
        other_latents = prod(map(size_of, LATENT[1:]))
        by_result = whole.reshape(len(found), -1, size_of("CauseUTI"), other_latents)
        return np.moveaxis(by_result, 1, 0).copy()

    def ranked(self, evidence: Evidence, done: Collection[str | None] = ()) -> tuple[NextTest, ...]:
        """Return the tests that are still to do, the most informative first.

        `done` holds the concepts that have a result, even one that the network could not take.
        """
        tests, joint_now = [], self._plan.joint(evidence)
        for node in _still_to_do(evidence, done):
            # "Not done" is evidence, but no longer true once the test is done.
            undone = {node, "NeutLevel"} if node == "WCCLevel" else {node}
            rest = {name: state for name, state in evidence.items() if name not in undone}
            contexts, joint = joint_now if len(rest) == len(evidence) else self._plan.joint(rest)
            chances = self._given_hubs(node, evidence.get("WCCLevel") if node == "NeutLevel" else None)[contexts]
            # Sum over the context (x) and the other latent hubs (l), leaving the cause (c) and the result (r).
            by_cause = np.einsum("xrcl,xcl->cr", chances, joint.reshape(len(contexts), *chances.shape[2:]))
            if by_cause.sum() > 0:
                test = _CULTURE_TEST if node == CULTURE else _CANDIDATES[node]
                with_uti, without = by_cause[:-1].sum(0), by_cause[-1]  # the last cause is None
                tests.append(_information_from(test.name, test.results, with_uti.tolist(), without.tolist()))
        return tuple(sorted(tests, key=lambda test: -test.bits))
