import colorsys

import numpy as np
import pytest
from scipy import ndimage

from attacks import InputError
from zoo.data import cifar_c
from zoo.data.corruptions import CORRUPTIONS, corrupt

GREY = np.full((40, 3, 32, 32), 128, np.uint8)


@pytest.fixture(scope="module")
def pictures():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 3, 32, 32)), (0, 0.6, 1.5, 1.5))
    return (255 * (0.5 + 1.2 * noise).clip(0, 1)).astype(np.uint8)


def test_all_but_frost_are_generated():
    assert set(cifar_c.NAMES) - set(CORRUPTIONS) == {"frost"}
    assert len(cifar_c.NAMES) == 19


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_seeded_and_worse_at_the_top_severity(name, pictures):
    corrupted = corrupt(pictures, name, 0)
    assert corrupted.shape == (5, *pictures.shape)
    assert (corrupted == corrupt(pictures, name, 0)).all()
    harm = np.abs(corrupted - pictures.astype(float)).mean((1, 2, 3, 4))
    assert 0 < harm.min() <= harm.max() < 70
    assert harm[4] > harm[0] or name in ("elastic_transform", "saturate")  # their severities change kind
    assert corrupt(pictures[:, :1, :8, :8] / np.float32(255), name, 0).shape == (5, 12, 1, 8, 8)


def test_noise_has_the_published_strength():
    def spread(name):
        return corrupt(GREY, name, 0).std((1, 2, 3, 4)) / 255

    np.testing.assert_allclose(spread("gaussian_noise"), [0.04, 0.06, 0.08, 0.09, 0.10], rtol=0.02)
    np.testing.assert_allclose(spread("speckle_noise"), 0.5 * np.array([0.06, 0.10, 0.12, 0.16, 0.20]), rtol=0.02)
    np.testing.assert_allclose(spread("shot_noise"), np.sqrt(0.5 / np.array([500, 250, 100, 75, 50])), rtol=0.02)
    hit = (corrupt(GREY, "impulse_noise", 0) != 128).mean((1, 2, 3, 4))
    np.testing.assert_allclose(hit, [0.01, 0.02, 0.03, 0.05, 0.07], rtol=0.08)


def test_colour_changes_match_the_standard_library(pictures):
    hue, saturation, value = colorsys.rgb_to_hsv(*pictures[0, :, 0, 0] / 255)
    for name, hsv in (
        ("brightness", (hue, saturation, min(1, value + 0.3))),
        ("saturate", (hue, min(1, 2.5 * saturation + 0.2), value)),
    ):
        np.testing.assert_allclose(
            corrupt(pictures, name, 0)[4, 0, :, 0, 0], 255 * np.array(colorsys.hsv_to_rgb(*hsv)), atol=1.01
        )


def test_zoom_blur_matches_zooming_each_image(pictures):
    image, zooms = pictures[0] / 255, []
    for factor in 1 + np.arange(7) / 100:
        side = int(np.ceil(32 / factor))
        top = (32 - side) // 2
        zoomed = ndimage.zoom(image[:, top : top + side, top : top + side], (1, factor, factor), order=1)
        trim = (zoomed.shape[1] - 32) // 2
        zooms.append(zoomed[:, trim : trim + 32, trim : trim + 32])
    np.testing.assert_allclose(corrupt(pictures, "zoom_blur", 0)[0, 0], 255 * np.mean([image, *zooms], 0), atol=1.01)


@pytest.mark.parametrize(
    "name", ["gaussian_blur", "defocus_blur", "glass_blur", "motion_blur", "elastic_transform", "pixelate"]
)
def test_blurs_keep_a_flat_image(name):
    assert np.abs(corrupt(GREY[:2], name, 0) - 128.0).max() <= 1


def test_official_layout(tmp_path):
    labels = np.array([4, 5, 6])
    images = np.random.default_rng(0).integers(256, size=(15, 32, 32, 3), dtype=np.uint8)
    np.save(tmp_path / "fog.npy", images)
    np.save(tmp_path / "labels.npy", np.tile(labels, 5).astype(np.uint8))
    read = cifar_c.read(tmp_path, "fog", slice(1, 3), labels[1:])
    assert isinstance(read, np.memmap)
    assert (read[3, 1] == images[3 * 3 + 2].transpose(2, 0, 1)).all()
    with pytest.raises(InputError, match="does not match"):
        cifar_c.read(tmp_path, "fog", slice(0, 2), labels[1:])
    with pytest.raises(InputError, match="incomplete"):
        cifar_c.read(tmp_path, "snow", slice(0, 3), labels)
