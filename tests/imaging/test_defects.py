import numpy as np
import pytest
from PIL import Image

from febris.services.imaging.defects import search_lone_cortex
from febris.services.imaging.kidneys import NotTwoKidneysError, find_lone_kidney
from febris.services.imaging.measuring import measure
from febris.services.imaging.phantom_defects import Damage
from febris.services.imaging.phantoms import phantom
from febris.services.imaging.reading import Defect

BOTH = ("left", "right")


def searched(seed, damage, weaker=None, counts=None):
    made = phantom(seed, weaker, counts=counts, damage=damage)
    return measure(made.posterior, (made.pixel_mm,) * 2).search().cortex


def flat_ellipses(seed, background=0.05, centres_mm=(-50, 50), wedge_depth=0.0, cut_depth=0.0):
    """Return evenly filled ellipses with a round hilum, in pixels of 2 mm and with no blur at all."""
    rng = np.random.default_rng(seed)
    y, x = 2.0 * np.mgrid[-64:64, -64:64]
    half_length, uptake = rng.uniform(27, 50), np.full(x.shape, background)
    for centre in centres_mm:
        outwards, down = np.copysign(1, centre) * (x - centre) / (0.55 * half_length), y / half_length
        is_hilum, is_wedge = np.hypot(outwards + 1, 2 * down) < 0.45, outwards - 3 * abs(down) > 1 - wedge_depth
        uptake += (np.hypot(outwards, down) < 1) & ~is_hilum & ~is_wedge & (outwards < 1 - cut_depth)
    return rng.poisson(300 * uptake).astype(float)


@pytest.mark.parametrize("background", [0.05, 0])
def test_a_sharp_margin_is_no_defect_and_does_not_hide_one(background):
    def sides(seed, wedge_depth):
        cortex = measure(flat_ellipses(seed, background, wedge_depth=wedge_depth), (2, 2)).search().cortex
        return {defect.side for defect in cortex.defects}

    assert [sides(seed, 0) for seed in range(8)] == [set()] * 8
    assert [sides(seed, 1) for seed in range(8)] == [set(BOTH)] * 8


def test_an_outer_margin_that_is_cut_straight_is_flattened():
    found = [measure(flat_ellipses(seed, cut_depth=0.3), (2, 2)).search().cortex.defects for seed in range(8)]

    assert found == [tuple(Defect(side, "flattened", "outer margin") for side in BOTH)] * 8


def test_a_kidney_that_reaches_an_image_s_padding_is_still_cut_off():
    image = flat_ellipses(0)
    image[:50] = 0

    with pytest.raises(NotTwoKidneysError, match="cut off"):
        measure(image, (2, 2))


@pytest.mark.parametrize(("centre_mm", "sides"), [(-50, ["left"]), (50, ["right"]), (4, [])])
def test_a_lone_kidney_is_searched_only_if_its_side_is_plain(centre_mm, sides):
    image = flat_ellipses(0, centres_mm=[centre_mm], wedge_depth=1)

    found = search_lone_cortex(image, find_lone_kidney(image)).cortex

    assert ([defect.side for defect in found.defects], "side cannot be told" in found.problem) == (sides, not sides)


@pytest.mark.parametrize("kind", ["polar wedge", "flattened pole"])
def test_a_large_defect_is_not_named_again_as_a_small_or_faint_kidney(kind):
    found = [searched(seed, Damage(kind, 0.25), weaker=50).defects for seed in range(8)]

    assert all(found)
    assert sum(all(defect.place for defect in defects) for defects in found) >= 6


def test_a_kidney_that_is_weaker_than_its_wedge_explains_has_both_named():
    found = searched(3, Damage("lateral wedge", 0.12), weaker=33).defects

    assert [bool(defect.place) for defect in found if defect.side == "left"] == [True, False]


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
