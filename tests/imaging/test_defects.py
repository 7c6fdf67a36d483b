import numpy as np
import pytest
from PIL import Image

from febris.services.imaging.measuring import measure
from febris.services.imaging.phantom_defects import Damage
from febris.services.imaging.phantoms import phantom
from febris.services.imaging.reading import Defect

BOTH = ("left", "right")


def searched(seed, damage, weaker=None, counts=None):
    made = phantom(seed, weaker, counts=counts, damage=damage)
    return measure(made.posterior, (made.pixel_mm,) * 2).search().cortex


def test_hardly_any_normal_kidney_has_a_defect():
    found = [searched(seed, Damage("none")) for seed in range(40)]

    assert sum(bool(cortex.defects or cortex.problem) for cortex in found) <= 2


@pytest.mark.parametrize(
    ("kind", "places"),
    [("lateral wedge", "margin"), ("polar wedge", "pole"), ("flattened pole", "pole"), ("bite", "")],
)
def test_a_tenth_that_is_missing_from_both_kidneys_is_found_in_its_place(kind, places):
    found = [searched(seed, Damage(kind, 0.1, BOTH)) for seed in range(10)]

    sides = [{each.side for each in cortex.defects if each.place and each.place.endswith(places)} for cortex in found]
    assert sum(map(len, sides)) >= 18


@pytest.mark.parametrize("side", BOTH)
@pytest.mark.parametrize("kind", ["small", "diffuse"])
def test_a_kidney_that_falls_short_as_a_whole_is_named(kind, side):
    assert searched(3, Damage(kind, 0.35, (side,)), weaker=50).defects == (Defect(side, kind),)


def test_the_upper_pole_is_told_from_the_lower_and_the_left_from_the_right():
    made = phantom(3, 50, damage=Damage("none"))
    whole = measure(made.posterior, (made.pixel_mm,) * 2)
    image, rows = whole.counts.copy(), np.flatnonzero(whole.right.outline.any(1))
    columns = np.flatnonzero(whole.right.outline.any(0))
    image[rows[0] : rows[len(rows) // 4], columns[0] : columns[-1]] *= 0.3

    found = measure(image, (2, 2)).search().cortex.defects

    assert ({each.side for each in found}, found[0].place) == ({"right"}, "upper pole")


def test_two_kidneys_that_hardly_stand_out_both_have_diffuse_loss():
    made = phantom(3, 50, damage=Damage("none"))
    image = measure(made.posterior, (made.pixel_mm,) * 2)
    background = np.random.default_rng(0).poisson(0.5 * image.left.peak, image.counts.shape)

    found = measure(image.counts + background, (2, 2)).search().cortex

    assert found.defects == (Defect("left", "diffuse"), Defect("right", "diffuse"))


def test_a_phantom_loses_the_share_that_is_asked_for():
    made = phantom(1, damage=Damage("polar wedge", 0.1, ("right",)))

    assert (made.scarred, made.lost) == (True, pytest.approx((0, 0.1), abs=0.01))


def test_real_pictures_agree_with_their_source_s_labels_but_for_one(corpus):
    pictures = sorted((corpus / "dmsa" / "dmsa_jpg").glob("*.jpg"))
    with_two_kidneys = [path for path in pictures if path.stem not in ("pathological_004", "pathological_005")]

    disagreeing = [
        path.stem
        for path in with_two_kidneys
        if bool(measure(np.array(Image.open(path), float), (1.6, 1.6)).search().findings) != ("patho" in path.stem)
    ]

    assert (len(with_two_kidneys), disagreeing) == (12, ["normal_05"])
