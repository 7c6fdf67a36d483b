import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageColor
from pydicom import uid

from febris.demo import records
from febris.services.imaging import defects
from febris.services.imaging.fitting import Fit
from febris.services.imaging.model import CUT_PERCENT, DmsaModel
from febris.services.imaging.phantom_defects import Damage
from febris.services.imaging.pictures import DEFECT_COLOUR, LABEL_COLOUR, OUTLINE_COLOUR
from febris.services.imaging.reading import SplitFunction
from febris.shared.chart.time import DAY
from tests.support.hospital import NOW
from tests.support.scans import reason, scan
from tests.support.servers import verdict

WEDGES = Damage("lateral wedge", 0.12, ("left", "right"))
NORMAL = Damage("none")


def with_reflux(*child):
    return [*child, records.condition("r", child[1], "N13.70", NOW - DAY)]


def pixels_of(colour, folder):
    (path,) = (folder / "pictures").iterdir()
    return (np.array(Image.open(path)) == ImageColor.getrgb(colour)).all(-1)


def test_a_wedge_missing_from_both_kidneys_needs_review_and_is_named_and_drawn(assessed, tmp_path):
    (found,) = assessed(scan(weaker=50, damage=WEDGES))

    assert (verdict(found), "probabilityDecimal" in found["prediction"][0]) == ("needs-review", False)
    assert re.search(r"left kidney, a defect at the [\w ]*margin; right kidney, a defect at the", reason(found))
    marks = pixels_of(DEFECT_COLOUR, tmp_path)[:300]
    assert (marks[:, :220].any(), marks[:, 220:].any()) == (True, True)


def test_normal_kidneys_are_low_risk_and_unmarked(assessed, tmp_path):
    (found,) = assessed(scan(weaker=50, damage=NORMAL))

    assert (verdict(found), pixels_of(DEFECT_COLOUR, tmp_path).any()) == ("low-risk", False)


def test_a_network_cannot_clear_a_child_with_a_defect(assessed, monkeypatch):
    def judgement(_, split, uncertainty, judge=DmsaModel._judgement):
        model = DmsaModel(("v", SimpleNamespace(flagged=(9, 20), others=(1, 50), simulated=False)), {})
        return judge(model, SplitFunction(split.left_percent, split.left_percent_net, 1, 1, {"v": -3}), uncertainty)

    monkeypatch.setattr(DmsaModel, "_judgement", judgement)

    normal, scarred = (assessed(scan(weaker=50, damage=damage))[0] for damage in (NORMAL, WEDGES))

    assert (verdict(normal), "The network" in reason(normal), verdict(scarred)) == ("low-risk", True, "needs-review")


def test_a_defect_is_reported_at_high_risk_and_where_no_risk_is_assessed(assessed):
    (high,) = assessed(scan(weaker=35, damage=WEDGES))
    (outside,) = assessed(scan(weaker=50, damage=WEDGES), resources=lambda patient, *_: [patient])

    note = outside["note"][0]["text"]
    assert (verdict(high), "a defect at the" in reason(high)) == ("high-risk", True)
    assert ("a defect at the" in note, "was not assessed" in note, "no risk" in note.lower()) == (True, True, False)


def test_a_defect_in_a_lesser_posterior_frame_counts_and_is_the_one_shown(assessed, tmp_path):
    lesser = scan(weaker=50, damage=WEDGES, counts=80_000, SOPInstanceUID=uid.generate_uid())

    (found,) = assessed(scan(weaker=50, damage=NORMAL, counts=400_000), lesser)

    assert (verdict(found), pixels_of(DEFECT_COLOUR, tmp_path).any()) == ("needs-review", True)


@pytest.mark.parametrize(("years", "is_short"), [(1, False), (15, True)])
def test_two_kidneys_that_are_short_for_the_age_need_review_and_are_marked(assessed, tmp_path, years, is_short):
    (found,) = assessed(scan(weaker=50, damage=NORMAL), years=years)

    marks = pixels_of(DEFECT_COLOUR, tmp_path)[:300]
    assert verdict(found) == ("needs-review" if is_short else "low-risk")
    assert ("both kidneys, small for the age" in reason(found)) == is_short
    assert (marks[:, :220].any(), marks[:, 220:].any()) == (is_short, is_short)


def test_a_kidney_with_too_few_counts_to_search_does_not_reassure(assessed):
    (found,) = assessed(scan(weaker=50, damage=NORMAL, counts=17_000))

    assert (verdict(found), "too few counts to be searched" in reason(found)) == ("needs-review", True)


def test_a_fit_that_fails_does_not_reassure(assessed, monkeypatch):
    def diverged(kidney, of=Fit.of):
        fit = of(kidney)
        return Fit(kidney, fit.fields * np.nan, fit.spared)

    monkeypatch.setattr(defects.Fit, "of", diverged)

    (found,) = assessed(scan(weaker=50, damage=NORMAL))

    assert (verdict(found), "too odd a shape" in reason(found)) == ("needs-review", True)


@pytest.mark.parametrize(("weaker", "expected"), [(50, "needs-review"), (48, "needs-review"), (30, "high-risk")])
def test_reflux_gives_the_paper_s_rate_for_reflux(assessed, weaker, expected):
    (found,) = assessed(scan(weaker=weaker), resources=with_reflux)

    assert (verdict(found), found["prediction"][0]["probabilityDecimal"]) == (expected, pytest.approx(41.4, abs=0.05))
    assert ("29 children with reflux, 12" in reason(found), "50 such" in reason(found)) == (True, weaker == 30)


@pytest.mark.parametrize("weaker", [43, 44.5, 45, 47, 47.5, 48])
def test_the_cut_is_spoken_of_next_to_the_figures_that_it_was_applied_to(assessed, weaker):
    (found,) = assessed(scan(weaker=weaker, damage=NORMAL))

    figures = r"posterior counts is (\S+)% left and (\S+)% right \(± (\S+) points\)\. (.*?45\.93)"
    said = re.search(figures, reason(found))
    left, right, uncertainty = map(float, said.groups()[:3])
    assert (left + right, "geometric" in said[4]) == (pytest.approx(100), False)
    assert ("is under" in said[4]) == (min(left, right) + uncertainty < CUT_PERCENT)
    assert ("is over" in said[4]) == (min(left, right) - uncertainty > CUT_PERCENT)


def test_the_picture_of_one_kidney_has_its_outline_and_the_view_s_labels(assessed, tmp_path):
    assessed(scan(weaker=0))

    labels = np.array_split(pixels_of(LABEL_COLOUR, tmp_path)[:30], 9, axis=1)
    assert [labels[part].any() for part in (0, 4, 8)] == [True] * 3
    assert pixels_of(OUTLINE_COLOUR, tmp_path).sum() > 300


@pytest.mark.parametrize(("damage", "is_scarred"), [(NORMAL, False), (WEDGES, True)])
def test_a_lone_kidney_is_searched_and_its_defect_is_named_and_drawn(assessed, tmp_path, damage, is_scarred):
    (found,) = assessed(scan(weaker=0, damage=damage))

    assert (verdict(found), "Only one kidney" in reason(found)) == ("needs-review", True)
    assert ("right kidney, a defect at the" in reason(found)) == is_scarred
    assert pixels_of(DEFECT_COLOUR, tmp_path)[:-30].any() == is_scarred
