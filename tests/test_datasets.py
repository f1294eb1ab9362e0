"""The textbook sets and the generators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from widemargin import datasets


@pytest.mark.parametrize("make", [datasets.make_bands, datasets.make_clouds, datasets.make_ring])
def test_the_seed_fixes_the_points(make):
    assert_array_equal(make(seed=1)[0], make(seed=1)[0])
    assert (make(seed=1)[0] != make(seed=2)[0]).all()
    assert make(10)[1].sum() == 0


@pytest.mark.parametrize(
    ("name", "slopes"), [("falling", (-1, -1)), ("rising", (1, 1)), ("crossing", (-1, 1))]
)
def test_bands_lie_from_1_to_3_off_their_lines(name, slopes):
    for X, y in datasets.load(name), datasets.make_bands(200, slopes):
        offsets = y * (X[:, 1] - np.where(y > 0, *slopes) * X[:, 0])
        assert_allclose([offsets.min(), offsets.max()], [1, 3], atol=0.1)


def test_the_clouds_and_the_ring_have_their_shapes():
    X, y = datasets.make_clouds(20_000)
    assert_allclose([X[y > 0].mean(), X[y < 0].mean(), X[y > 0].std()], [4, -4, 3], atol=0.1)
    X, y = datasets.make_ring()
    assert np.hypot(*X[y < 0].T).max() <= 1 < 1.5 <= np.hypot(*X[y > 0].T).min()


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="six_points"):
        datasets.load("seven_points")
