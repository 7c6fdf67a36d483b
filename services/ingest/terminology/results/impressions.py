"""This module says whether a scan's report plainly calls it normal. That supplies no result, and only spares a doubt.

A report is plainly normal if it says so, and if every word of it is listed here. The name of a finding may stand only
after a denial. A language model wrote the lists, with no clinical review.
"""

import re
from typing import NamedTuple


class Wording(NamedTuple):
    """A Wording holds the words that a normal report of one kind of scan is made of."""

    neutral: frozenset[str]
    deniable: frozenset[str]
    beside_the_point: frozenset[str] = frozenset()
    """A sentence that is about these alone does not show that the scan is normal."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NORMAL = _words("normal normally unremarkable negative clear nad wnl")
_DENIALS = _words("no without")
_OF_ANY_SCAN = _words("""
    impression conclusion findings result the both and of or nor in is are was were with within for age has have there
    appear appears appearance appearances demonstrate demonstrates show shows seen detected identified noted present
    study exam examination scan size shape position contour contours limits bilateral bilaterally left right either side
    measure measures measuring length cm mm x
""")
_DENIED_IN_ANY_SCAN = _words("""
    evidence sign signs abnormality abnormalities significant acute focal gross obvious definite mass masses lesion
    lesions fluid free collection collections pathology to suggest
""")

KIDNEYS = Wording(
    neutral=_words("""
        kidney kidneys renal bladder urinary tract tracts ureters ultrasound us uss sonogram sonographic sonographically
        echogenicity echotexture corticomedullary differentiation cortical thickness parenchyma retroperitoneal
        cystogram voiding cystourethrogram vcug mcug urethra
    """),
    deniable=_words("""
        hydronephrosis hydroureter hydroureteronephrosis pelvicalyceal pelviectasis dilatation dilation scarring scar
        scars stone stones calculus calculi cyst cysts abscess perinephric pyelonephritis obstruction debris wall
        thickening reflux vesicoureteral vesicoureteric vur
    """),
    beside_the_point=_words("bladder urinary urethra"),
)
CHEST = Wording(
    neutral=_words("""
        chest lung lungs fields heart cardiac cardiothymic cardiomediastinal mediastinum mediastinal silhouette pleural
        spaces pulmonary vasculature bones osseous structures radiograph radiographs film ray xray cxr view views ap pa
        lateral portable well expanded
    """),
    deniable=_words("""
        consolidation pneumonia infiltrate infiltrates opacity opacities airspace lobar effusion effusions pneumothorax
        collapse atelectasis edema oedema cardiopulmonary intrathoracic process disease
    """),
    beside_the_point=_words("heart cardiac cardiothymic cardiomediastinal silhouette bones osseous structures"),
)

_SENTENCE_END = re.compile(r"[.;:](?!\d)")
_WORD = re.compile(r"[^\W\d_]+|\?")
_ENDS_A_DENIAL = _words("with there has have show shows demonstrate demonstrates")


def _is_all_known(words: list[str], wording: Wording) -> bool:
    """Say whether each word of a sentence is neutral or normal, or else is denied."""
    is_denied = False
    for word in words:
        is_denied = word in _DENIALS or (is_denied and word not in _ENDS_A_DENIAL)
        if is_denied and word in _NORMAL:  # as in "no normal left kidney"
            return False
        is_neutral = word in _DENIALS or word in _NORMAL or word in _OF_ANY_SCAN or word in wording.neutral
        if not (is_neutral or (is_denied and (word in _DENIED_IN_ANY_SCAN or word in wording.deniable))):
            return False
    # A denial must be of a finding, which "no left kidney is seen" is not.
    return _DENIALS.isdisjoint(words) or not (_DENIED_IN_ANY_SCAN | wording.deniable).isdisjoint(words)


def _says_normal(words: list[str], wording: Wording) -> bool:
    about = wording.neutral.intersection(words)
    return not (_NORMAL | _DENIALS).isdisjoint(words) and not (about and about <= wording.beside_the_point)


def is_plainly_normal(report: str, wording: Wording) -> bool:
    """Say whether a report calls a scan normal, on both sides, and says nothing else."""
    sentences = [_WORD.findall(sentence) for sentence in _SENTENCE_END.split(report.casefold())]
    normal = [words for words in sentences if _says_normal(words, wording)]
    sides = {"left", "right"}.intersection(word for words in normal for word in words)
    return bool(normal) and len(sides) != 1 and all(_is_all_known(words, wording) for words in sentences)
