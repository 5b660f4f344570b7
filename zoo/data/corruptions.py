"""CIFAR-10-C's corruptions (Hendrycks & Dietterich 2019), rebuilt from their constants for 32 pixels.

Each function takes a batch of N x 32 x 32 x 3 floats in [0, 1], one severity's constants and a generator.
Frost is left out: it needs the original photographs, and an imitation would be another corruption.
"""

import io
import math
from collections.abc import Callable
from typing import Any, Literal

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

VERSION = 1
SIDE, SEVERITIES = 32, 5
Batch = NDArray[Any]
CORRUPTIONS: dict[str, tuple[Callable[[Batch, Any, Generator], Batch], tuple[Any, ...]]] = {}


def _corruption(*constants: Any) -> Callable[[Callable[[Batch, Any, Generator], Batch]], None]:
    return lambda function: CORRUPTIONS.update({function.__name__: (function, constants)})


def _bytes(images: Batch) -> NDArray[np.uint8]:
    """Truncated, as in the original. The nudge keeps an untouched level from falling by one."""
    return (images.clip(0, 1) * 255 + 1e-4).astype(np.uint8)


def _normal(rng: Generator, shape: tuple[int, ...], mean: float, std: float) -> Batch:
    return mean + std * rng.standard_normal(shape, dtype=np.float32)


def _blur(images: Batch, std: float, mode: Literal["nearest", "reflect"] = "nearest", truncate: float = 4) -> Batch:
    return ndimage.gaussian_filter(images, std, axes=(1, 2), mode=mode, truncate=truncate)


def _zoom(images: Batch, factor: float) -> Batch:
    """The central square, enlarged. Bilinear zooming is one matrix, applied to rows and to columns."""
    side = math.ceil(SIDE / factor)
    matrix = ndimage.zoom(np.eye(SIDE, dtype=np.float32)[(SIDE - side) // 2 :][:side], (factor, 1), order=1)
    matrix = matrix[(len(matrix) - SIDE) // 2 :][:SIDE]
    return np.einsum("yh,nhw...,xw->nyx...", matrix, images, matrix, optimize=True)


def _streak(images: Batch, radius: int, std: float, degrees: Batch) -> Batch:
    """ImageMagick's one-sided motion blur, at each image's own angle."""
    taps, reach = np.arange(2 * radius + 1), 2 * radius
    weights = np.exp(-(taps**2) / (2 * std**2))
    streaked = np.empty_like(images)
    for image, result, angle in zip(images, streaked, np.radians(degrees), strict=True):
        rows, columns = (np.ceil(taps * part(angle) - 0.5).astype(int) + reach for part in (np.sin, np.cos))
        kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
        np.add.at(kernel, (rows, columns), weights / weights.sum())
        result[...] = cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REPLICATE)
    return streaked


def _in_hsv(images: Batch, channel: int, scale: float, shift: float) -> Batch:
    hsv = cv2.cvtColor(images.reshape(-1, SIDE, 3), cv2.COLOR_RGB2HSV)
    hsv[..., channel] = (scale * hsv[..., channel] + shift).clip(0, 1)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).reshape(images.shape)


def _through_pillow(images: Batch, change: Callable[[Image.Image], Image.Image]) -> Batch:
    return np.stack([np.asarray(change(Image.fromarray(image))) for image in _bytes(images)]) / 255


@_corruption(0.04, 0.06, 0.08, 0.09, 0.10)
def gaussian_noise(images: Batch, std: float, rng: Generator) -> Batch:
    return images + _normal(rng, images.shape, 0, std)


@_corruption(500, 250, 100, 75, 50)
def shot_noise(images: Batch, photons: float, rng: Generator) -> Batch:
    return rng.poisson(images * photons) / photons


@_corruption(0.01, 0.02, 0.03, 0.05, 0.07)
def impulse_noise(images: Batch, share: float, rng: Generator) -> Batch:
    draw = rng.random(images.shape, dtype=np.float32)
    return np.where(draw < share, draw < share / 2, images)


@_corruption(0.06, 0.10, 0.12, 0.16, 0.20)
def speckle_noise(images: Batch, std: float, rng: Generator) -> Batch:
    return images * _normal(rng, images.shape, 1, std)


@_corruption(0.4, 0.6, 0.7, 0.8, 1)
def gaussian_blur(images: Batch, std: float, rng: Generator) -> Batch:
    return _blur(images, std)


@_corruption((0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1))
def defocus_blur(images: Batch, constants: tuple[float, float], rng: Generator) -> Batch:
    (radius, std), grid = constants, np.arange(-3, 4) ** 2
    disk = (grid[:, None] + grid <= radius**2).astype(np.float32)
    kernel = cv2.GaussianBlur(disk / disk.sum(), (3, 3), std)
    return np.stack([cv2.filter2D(image, -1, kernel) for image in images])


@_corruption((0.05, 1), (0.25, 1), (0.4, 1), (0.25, 2), (0.4, 2))
def glass_blur(images: Batch, constants: tuple[float, int], rng: Generator) -> Batch:
    (std, passes), each = constants, np.arange(len(images))
    pixels = _bytes(_blur(images, std))
    for _ in range(passes):
        for row in range(SIDE - 1, 1, -1):
            for column in range(SIDE - 1, 1, -1):
                up, left = rng.integers(2, size=(2, len(images)))
                pixels[:, row, column] = pixels[each, row - up, column - left]  # a copy, not a swap
    return _blur(pixels / np.float32(255), std)


@_corruption((6, 1), (6, 1.5), (6, 2), (8, 2), (9, 2.5))
def motion_blur(images: Batch, constants: tuple[int, float], rng: Generator) -> Batch:
    return _streak(images, *constants, rng.uniform(-45, 45, len(images)))


@_corruption(7, 12, 16, 21, 26)
def zoom_blur(images: Batch, count: int, rng: Generator) -> Batch:
    return sum((_zoom(images, 1 + step / 100) for step in range(count)), images) / (count + 1)


@_corruption(
    (0.1, 0.2, 1, 0.6, 8, 3, 0.95),
    (0.1, 0.2, 1, 0.5, 10, 4, 0.9),
    (0.15, 0.3, 1.75, 0.55, 10, 4, 0.9),
    (0.25, 0.3, 2.25, 0.6, 12, 6, 0.85),
    (0.3, 0.3, 1.25, 0.65, 14, 12, 0.8),
)
def snow(images: Batch, constants: Any, rng: Generator) -> Batch:
    mean, std, zoom, cut, radius, streak_std, kept = constants
    flakes = _zoom(_normal(rng, images.shape[:3], mean, std), zoom)
    flakes = _bytes(flakes * (flakes >= cut)) / np.float32(255)
    flakes = _streak(flakes, radius, streak_std, rng.uniform(-135, -45, len(images)))[..., None]
    whitened = np.maximum(images, 1.5 * (images @ [0.299, 0.587, 0.114])[..., None] + 0.5)
    return kept * images + (1 - kept) * whitened + flakes + flakes[:, ::-1, ::-1]


def _plasma(count: int, decay: float, rng: Generator) -> Batch:
    """Wrap-around diamond-square maps, scaled to [0, 1]."""
    heights, cell, roughness = np.zeros((count, SIDE, SIDE)), SIDE, 100.0

    def jittered(*neighbours: Batch) -> Batch:
        return sum(neighbours) / 4 + rng.uniform(-(roughness**2), roughness**2, neighbours[0].shape)

    while cell > 1:
        half, corners = cell // 2, heights[:, ::cell, ::cell]
        below, right = np.roll(corners, -1, 1), np.roll(corners, -1, 2)
        centres = heights[:, half::cell, half::cell] = jittered(corners, below, right, np.roll(below, -1, 2))
        heights[:, ::cell, half::cell] = jittered(corners, right, centres, np.roll(centres, 1, 1))
        heights[:, half::cell, ::cell] = jittered(corners, below, centres, np.roll(centres, 1, 2))
        cell, roughness = half, roughness / decay
    heights -= heights.min((1, 2), keepdims=True)
    return heights / heights.max((1, 2), keepdims=True)


@_corruption((0.2, 3), (0.5, 3), (0.75, 2.5), (1, 2), (1.5, 1.75))
def fog(images: Batch, constants: tuple[float, float], rng: Generator) -> Batch:
    (amount, decay), brightest = constants, images.max((1, 2, 3), keepdims=True)
    return (images + amount * _plasma(len(images), decay, rng)[..., None]) * brightest / (brightest + amount)


def _drops(liquid: NDArray[np.uint8]) -> Batch:
    distance = cv2.distanceTransform(255 - cv2.Canny(liquid, 50, 150), cv2.DIST_L2, 5).clip(max=20)
    levelled = cv2.equalizeHist(cv2.blur(distance, (3, 3)).astype(np.uint8))
    embossed = cv2.filter2D(levelled, cv2.CV_8U, np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]]))
    drops = liquid * cv2.blur(embossed, (3, 3)).astype(np.float32)
    return drops / max(drops.max(), 1)


@_corruption(
    (0.62, 0.1, 0.7, 0.7, 0.5, "water"),
    (0.65, 0.1, 0.8, 0.7, 0.5, "water"),
    (0.65, 0.3, 1, 0.69, 0.5, "water"),
    (0.65, 0.1, 0.7, 0.69, 0.6, "mud"),
    (0.65, 0.1, 0.5, 0.68, 0.6, "mud"),
)
def spatter(images: Batch, constants: Any, rng: Generator) -> Batch:
    mean, std, blur, cut, amount, substance = constants
    liquid = _blur(_normal(rng, images.shape[:3], mean, std), blur)
    if substance == "water":
        drops = np.stack([_drops(layer) for layer in _bytes(liquid * (liquid >= cut))])
        return images + amount * drops[..., None] * np.array([175, 238, 238]) / 255
    mud = _blur((liquid > cut).astype(np.float32), amount)[..., None]
    mud *= mud >= 0.8
    return (1 - mud) * images + mud * np.array([63, 42, 20]) / 255


@_corruption(0.05, 0.1, 0.15, 0.2, 0.3)
def brightness(images: Batch, shift: float, rng: Generator) -> Batch:
    return _in_hsv(images, 2, 1, shift)


@_corruption(0.75, 0.5, 0.4, 0.3, 0.15)
def contrast(images: Batch, scale: float, rng: Generator) -> Batch:
    means = images.mean((1, 2), keepdims=True)
    return means + scale * (images - means)


@_corruption((0.3, 0), (0.1, 0), (1.5, 0), (2, 0.1), (2.5, 0.2))
def saturate(images: Batch, constants: tuple[float, float], rng: Generator) -> Batch:
    return _in_hsv(images, 1, *constants)


@_corruption((0, 0, 0.08), (0.05, 0.2, 0.07), (0.08, 0.06, 0.06), (0.1, 0.04, 0.05), (0.1, 0.03, 0.03))
def elastic_transform(images: Batch, constants: tuple[float, ...], rng: Generator) -> Batch:
    strength, smoothness, jitter = (SIDE * constant for constant in constants)
    anchors, grid = np.array([[26, 26], [26, 6], [6, 6]], np.float32), np.mgrid[:SIDE, :SIDE][::-1].transpose(1, 2, 0)
    fields = grid + strength * _blur(rng.uniform(-1, 1, (len(images), SIDE, SIDE, 2)), smoothness, "reflect", 3)
    warped = np.empty_like(images)
    for image, result, field in zip(images, warped, fields.astype(np.float32), strict=True):
        affine = cv2.getAffineTransform(anchors, anchors + rng.uniform(-jitter, jitter, (3, 2)).astype(np.float32))
        moved = cv2.warpAffine(image, affine, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT_101)
        result[...] = cv2.remap(
            moved, np.ascontiguousarray(field), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
        )
    return warped


@_corruption(30, 28, 27, 24, 20)
def pixelate(images: Batch, side: int, rng: Generator) -> Batch:
    box = Image.Resampling.BOX
    return _through_pillow(images, lambda image: image.resize((side, side), box).resize((SIDE, SIDE), box))


@_corruption(80, 65, 58, 50, 40)
def jpeg_compression(images: Batch, quality: int, rng: Generator) -> Batch:
    def round_trip(image: Image.Image) -> Image.Image:
        image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(buffer)

    return _through_pillow(images, round_trip)


def corrupt(pixels: NDArray[Any], name: str, seed: int) -> NDArray[np.uint8]:
    """Severities x N x C x H x W from N x C x H x W. Smaller or grey images are corrupted as 32-pixel RGB."""
    count, channels, side, _ = pixels.shape
    factor, (function, severities) = SIDE // side, CORRUPTIONS[name]
    images = (pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels).transpose(0, 2, 3, 1)
    images = np.ascontiguousarray(images.repeat(factor, 1).repeat(factor, 2).repeat(3 // channels, 3))
    rng = np.random.default_rng([seed, *name.encode()])
    corrupted = np.stack([_bytes(function(images, constants, rng)) for constants in severities])
    if (factor, channels) != (1, 3):
        blocks = corrupted.reshape(SEVERITIES, count, side, factor, side, factor, channels, -1)
        corrupted = blocks.mean((3, 5, 7), dtype=np.float32).round().astype(np.uint8)
    return corrupted.transpose(0, 1, 4, 2, 3)
