import io
import os
import pickle
import shutil

import numpy as np
import pytest
import tifffile
from data.trees import read, refusal
from PIL import Image

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), dtype=np.uint8)
PLANES = PIXELS.transpose(0, 3, 1, 2).reshape(2, -1)
TEN = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]


def decoded(photos):
    return np.stack([Image.open(io.BytesIO(photo.read())) for photo in photos])


def binary(*label_bytes):
    return np.hstack([np.array(label_bytes, np.uint8).T, PLANES]).tobytes()


def pickled(protocol=4, **values):
    return pickle.dumps({key.encode(): value for key, value in values.items()}, protocol)


# Python 2, which wrote the official files, stored text and array contents alike as byte strings.
PYTHON_2_BATCH = (
    b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    b"(K\x01K\x02M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
    b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x18\x00\x00"
    + PLANES.tobytes()
    + b"tbU\x06labels](K\x01K\x00eu."
)
FORMS = {
    "10 binary": {"batches.meta.txt": b"cat\nant\n\n"} | {f"{name}.bin": binary([1, 0]) for name in TEN},
    "10 python": {"batches.meta": pickled(label_names=[b"cat", b"ant"])} | dict.fromkeys(TEN, PYTHON_2_BATCH),
    "100 binary": {"fine_label_names.txt": b"cat\nant\n"}
    | dict.fromkeys(["train.bin", "test.bin"], binary([0, 0], [1, 0])),
    "100 python": {
        "meta": pickled(fine_label_names=["cat", "ant"]),
        "train": pickled(2, data=np.asfortranarray(PLANES), fine_labels=[1, 0], coarse_labels=[0, 0]),
        "test": pickled(5, data=PLANES, fine_labels=[1, 0], coarse_labels=[0, 0]),
    },
}


def cifar_archive(top, files):
    folder = top / "in/cifar-batches"
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return shutil.make_archive(top / "cifar", "gztar", top / "in")


@pytest.mark.parametrize("form", FORMS)
def test_cifar(tmp_path, form):
    for data in (cifar_archive(tmp_path, FORMS[form]), tmp_path / "in"):
        photos = read(data).photos
        assert [(photo.split, photo.label) for photo in photos[-2:]] == [("test", "ant"), ("test", "cat")]
        assert len(photos) == 2 * (len(FORMS[form]) - 1)
        assert np.array_equal(decoded(photos[-2:]), PIXELS)
        assert np.array_equal(decoded([photos[0], photos[-3]]), PIXELS)


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert "mkdir" in refusal(cifar_archive(tmp_path, FORMS["100 python"] | {"test": pickled(data=Trap())}))
    np.savez(tmp_path / "x.npz", x=np.array([Trap()]), y=[0])
    assert "pickled" in refusal(tmp_path / "x.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("batch", [binary([1, 0])[:-1], binary([1, 7]), b""], ids=["cut", "label", "empty"])
def test_a_damaged_batch_is_named(tmp_path, batch):
    assert "test_batch.bin is not" in refusal(
        cifar_archive(tmp_path, FORMS["10 binary"] | {"test_batch.bin": batch})
    )


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": PIXELS, "y": ["2", "10"]},
        {"arr_0": PIXELS.astype(int), "arr_1": [2.0, 10.0]},
        {"train_images": PIXELS.transpose(0, 3, 1, 2), "train_labels": [[2], [10]]},
        {"X_train": PIXELS.astype("f4") / 255, "y_train": [[0, 1], [1, 0]], "classes": [b"10", b"2"]},
    ],
)
def test_npz(tmp_path, arrays):
    np.savez(tmp_path / "x.npz", **arrays)
    dataset = read(tmp_path / "x.npz")
    assert [photo.label for photo in dataset.photos] == ["2", "10"]
    assert np.array_equal(decoded(dataset.photos), PIXELS)


@pytest.mark.parametrize("deep", [PIXELS.astype("u2") * 16, PIXELS[..., 0].astype("f4") - 0.5])
def test_deep_arrays_keep_their_values(tmp_path, deep):
    np.savez(tmp_path / "x.npz", x_train=deep, y_train=[0, 1], x_test=deep, y_test=[0, 1], x_val=deep)
    dataset = read(tmp_path / "x.npz")
    assert [photo.split for photo in dataset.photos] == ["train", "train", "test", "test"]
    assert np.array_equal(tifffile.imread(io.BytesIO(dataset.photos[3].read())), deep[1])
    assert dataset.skipped[0].path.endswith("x_val")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": PIXELS}, 'holds "a"'),
        ({"x": PLANES, "y": [0, 1]}, "(2, 3072)"),
        ({"x": PIXELS, "y": [0]}, "one label for each"),
        ({"x": PIXELS, "y": [[1, 1], [0, 1]]}, "only one label"),
        ({"x": PIXELS, "y": [0.5, 1]}, "whole numbers"),
        ({"x": PIXELS, "y": [0, 2], "classes": ["a", "b"]}, "label 2"),
    ],
)
def test_npz_refusals(tmp_path, arrays, cause):
    np.savez(tmp_path / "x.npz", **arrays)
    assert cause in refusal(tmp_path / "x.npz")


def test_minus_one_is_no_label(tmp_path):
    np.savez(tmp_path / "x.npz", x=PIXELS, y=[-1, 0], classes=["a", "b"])
    dataset = read(tmp_path / "x.npz")
    assert ([photo.label for photo in dataset.photos], len(dataset.skipped)) == (["a"], 1)


def test_npz_of_numbers_or_of_several_labels(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.vstack([PIXELS, PIXELS]), y=np.float32([1.234, -2e-5, np.nan, 7]))
    dataset = read(tmp_path / "x.npz", numbers=True)
    assert [float(photo.label) for photo in dataset.photos] == [1.234, -2e-5, 7]
    assert [entry.path[-3:] for entry in dataset.skipped] == ["x/2"]
    np.savez(tmp_path / "x.npz", x=PIXELS, y=[[1, 0, 1], [0, 0, 0]], classes=["leaf rust", "b", "c"])
    assert [photo.labels for photo in read(tmp_path / "x.npz", several=True).photos] == [
        ["c", "leaf rust"],
        [],
    ]
