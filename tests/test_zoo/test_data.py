import hashlib
import io
import os
import pickle
import tarfile
import threading
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from helpers import CPU
from PIL import Image

from attacks import InputError
from zoo.data import datasets, files
from zoo.data.augment import TrainingSet
from zoo.data.cifar import CIFAR10, CIFAR100
from zoo.data.images import Images

PIXELS = np.random.default_rng(0).integers(256, size=(4, 3072), dtype=np.uint8)
LABELS = np.array([3, 0, 9, 3], np.uint8)
# Each set's test file, in its binary and its Python form.
SAMPLES = {
    "cifar10": (CIFAR10, np.c_[LABELS, PIXELS].tobytes(), {"data": PIXELS, "labels": LABELS.tolist()}),
    "cifar100": (
        CIFAR100,
        np.c_[LABELS // 2, LABELS, PIXELS].tobytes(),
        {"data": PIXELS, "fine_labels": LABELS.tolist()},
    ),
}


def miniature(name, python_form=None):
    """The real reader, expecting the checksums of a four-image sample."""
    cifar, binary, batch = SAMPLES[name]
    python_form = python_form or pickle.dumps(batch, protocol=3)
    (file,) = cifar.files["test"]
    checksums = hashlib.sha1(binary).hexdigest(), hashlib.md5(python_form).hexdigest()
    return replace(cifar, files={"test": {file: checksums}}), file, binary, python_form


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Publishes an archive on loopback, and returns the reader that points at it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("BENCH_OFFLINE")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def publish(name="cifar10", member=None, spoil=lambda content: content):
        cifar, file, binary, _ = miniature(name)
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
            entry = tarfile.TarInfo(member or f"{cifar.archive.folder}/{file}.bin")
            entry.size = len(binary)
            archive.addfile(entry, io.BytesIO(binary))
        (tmp_path / "set.tar.gz").write_bytes(spoil(buffer.getvalue()))
        url, md5 = f"http://127.0.0.1:{server.server_port}/set.tar.gz", hashlib.md5(buffer.getvalue()).hexdigest()
        return replace(cifar, archive=replace(cifar.archive, url=url, md5=md5))

    yield publish
    server.shutdown()
    server.server_close()


def assert_is_sample(images):
    assert images.labels.tolist() == LABELS.tolist()
    assert (images.pixels == PIXELS.reshape(4, 3, 32, 32)).all()


@pytest.mark.parametrize("name", SAMPLES)
def test_download(name, data, serve):
    assert_is_sample(serve(name).read("test"))


@pytest.mark.parametrize("spoil", [lambda content: content[:-100], lambda _: b"<html>Log in</html>"])
def test_bad_download_leaves_nothing(data, serve, spoil):
    cifar = serve(spoil=spoil)
    with pytest.raises(InputError, match="wrong checksum"):
        cifar.read("test")
    assert cifar.folder() is None
    assert_is_sample(serve().read("test"))


def test_archive_cannot_write_outside_its_folder(data, serve, tmp_path):
    with pytest.raises(InputError, match="cannot be unpacked"):
        serve(member="../../escaped").read("test")
    assert not list(tmp_path.rglob("escaped"))


def test_offline_never_downloads(data, serve, monkeypatch):
    monkeypatch.setenv("BENCH_OFFLINE", "1")
    with pytest.raises(InputError, match="BENCH_OFFLINE"):
        serve().read("test")


@pytest.mark.parametrize("name", SAMPLES)
def test_torchvisions_form(name, data):
    cifar, file, _, python_form = miniature(name)
    (data / cifar.python_folder).mkdir(parents=True)
    (data / cifar.python_folder / file).write_bytes(python_form)
    assert_is_sample(cifar.read("test"))
    (data / cifar.python_folder / file).write_bytes(python_form[:-1])
    with pytest.raises(InputError, match="not the official file"):
        cifar.read("test")


def test_python_form_runs_no_code(data):
    cifar, file, _, hostile = miniature("cifar10", pickle.dumps(os.getcwd))
    (data / cifar.python_folder).mkdir(parents=True)
    (data / cifar.python_folder / file).write_bytes(hostile)
    with pytest.raises(pickle.UnpicklingError):
        cifar.read("test")


def test_real_cifar10(cifar):
    assert cifar.labels[:10].tolist() == [3, 8, 8, 0, 6, 6, 1, 6, 3, 1]
    training = datasets.load(spec := datasets.describe("CIFAR-10"), "train")
    np.testing.assert_allclose(training.pixels.mean((0, 2, 3)) / 255, spec.mean, atol=1e-4)


@pytest.mark.parametrize("validation", [False, True])
def test_digit_splits_are_disjoint_and_of_the_stated_size(validation):
    spec = datasets.describe("digits").model_copy(update={"validation": validation})
    splits = {split: datasets.load(spec, split) for split in ("train", "test")}
    assert all(len(images) == datasets.size(spec, split) for split, images in splits.items())
    seen, tested = ({image.tobytes() for image in images.pixels} for images in splits.values())
    assert not seen & tested


def test_augmentation_is_a_padded_crop_and_a_mirror():
    image = np.arange(1, 1 + 3 * 32 * 32, dtype=np.float32).reshape(1, 3, 32, 32)
    padded = np.pad(image[0], ((0, 0), (4, 4), (4, 4)))
    crops = [padded[:, top : top + 32, left : left + 32] for top in range(9) for left in range(9)]
    torch.manual_seed(0)
    batch, _ = TrainingSet(Images(image, np.array([0])), datasets.describe("cifar10"), True, CPU).batch(
        torch.zeros(2000).long()
    )
    assert {each.tobytes() for each in batch.numpy()} == {
        each.tobytes() for crop in crops for each in (crop, crop[..., ::-1])
    }


def test_subsets_are_stratified():
    images = Images(np.zeros((1000, 1, 1, 1)), np.repeat([0, 1, 2], [700, 200, 100]))
    assert np.bincount(images.labels[images.stratified_order()[:50]]).tolist() == [35, 10, 5]


@pytest.mark.parametrize("keys", [("images", "labels"), ("X", "y"), ("data", "targets")])
def test_npz_keys(tmp_path, keys):
    np.savez(
        tmp_path / "a.npz", **{keys[0]: PIXELS.reshape(4, 3, 32, 32).transpose(0, 2, 3, 1), keys[1]: LABELS[:, None]}
    )
    assert_is_sample(files.read_npz(tmp_path / "a.npz"))


def test_npz_refusals(tmp_path):
    np.savez(tmp_path / "objects.npz", images=np.array([{}]), labels=[0])
    (tmp_path / "page.npz").write_text("<html>")
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("images.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 3, 32, 32)}
        )
    for name, message in (("objects", "plain arrays"), ("page", "plain arrays"), ("huge", "above the limit")):
        with pytest.raises(InputError, match=message):
            files.read_npz(tmp_path / f"{name}.npz")


def folder_of(path, pictures):
    for name, picture in pictures.items():
        (path / name).parent.mkdir(exist_ok=True)
        picture.save(path / name)
    return files.read_folder(path)


def test_folders_numbered_from_0_keep_their_numbers_across_a_gap(tmp_path):
    pictures = {f"{label}/a.png": Image.new("L", (5, 5), label) for label in (0, 1, 4, 10)}
    images = folder_of(tmp_path, pictures)
    assert images.labels.tolist() == images.pixels[:, 0, 0, 0].tolist() == [0, 1, 4, 10]


@pytest.mark.parametrize(("colour", "channels"), [((7, 7, 7, 255), 1), ((7, 8, 7, 255), 3)])
def test_a_grey_folder_stays_grey_unless_a_picture_has_colour(tmp_path, colour, channels):
    grey = Image.new("L", (5, 5), 7)
    images = folder_of(tmp_path, {"a/1.png": grey, "a/2.png": grey, "b/1.png": Image.new("RGBA", (5, 5), colour)})
    assert images.pixels.shape == (3, channels, 5, 5)


def test_floating_point_pictures_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"1\.tiff has floating-point"):
        folder_of(tmp_path, {"a/1.tiff": Image.new("F", (5, 5), 0.5)})


def test_an_npz_file_that_is_damaged_anywhere_is_refused_or_read_right(tmp_path):
    pixels = np.arange(600, dtype=np.uint8).reshape(6, 1, 10, 10) % 7
    np.savez_compressed(path := tmp_path / "a.npz", images=pixels, labels=np.arange(6))
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        with suppress(InputError):
            assert np.array_equal(files.read_npz(path).pixels, pixels)


def test_folder_as_people_keep_it(tmp_path):
    pictures = {
        "10/a.PNG": Image.new("RGB", (5, 4), (10, 20, 30)),
        "2/grey é.png": Image.new("L", (5, 4), 77),
        "2/see through.png": Image.new("RGBA", (5, 4), (0, 0, 0, 0)),
        "2/sixteen.png": Image.new("I;16", (5, 4), 257 * 9),
        ".thumbnails/x.png": Image.new("RGB", (1, 1)),
    }
    folder_of(tmp_path, pictures)
    for stray in ("2/.DS_Store", "2/._a.png", "10/Thumbs.db", "README.txt"):
        (tmp_path / stray).write_text("stray")
    images = files.read_folder(tmp_path)
    assert images.labels.tolist() == [0, 0, 0, 1]
    assert images.pixels[:, :, 3, 4].tolist() == [[77] * 3, [255] * 3, [9] * 3, [10, 20, 30]]
    Image.new("RGB", (6, 4)).save(tmp_path / "10" / "wide.jpg")
    with pytest.raises(InputError, match=r"wide\.jpg is 6x4"):
        files.read_folder(tmp_path)
