import os
import shutil
import unicodedata
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from hpo.errors import InputError
from hpo.workloads.data import files
from hpo.workloads.data.measured import windowed


def load(path, window=20, stride=None, channels=None, rate=None):
    return windowed(path, window, stride, channels, rate, (8, 64))


def notes(signals):
    return " ".join(signals.origin.notes)


def assert_same(signals, expected):
    assert signals.classes == expected.classes
    for name in ("x", "y", "runs"):
        np.testing.assert_array_equal(getattr(signals, name), getattr(expected, name))


@pytest.fixture
def folder(tmp_path, recordings, write_folder):
    return write_folder(tmp_path / "data", recordings)


def test_windows_are_the_stretches_of_each_recording(folder, recordings):
    signals = load(folder, 30, 25)
    expected = [
        x[:, start : start + 30]
        for label in signals.classes
        for x in recordings[label]
        for start in range(0, x.shape[1] - 29, 25)
    ]
    np.testing.assert_array_equal(signals.x, np.float32(expected))
    assert len(set(signals.runs)) == 15
    assert "3 classes" in notes(signals)
    assert "Split by recording." in notes(signals)
    assert load(folder, None).x.shape[1:] == (2, 64)


@pytest.mark.parametrize(
    "save",
    [
        lambda path, x: np.save(path, x),
        lambda path, x: np.save(path, x.T),
        lambda path, x: np.savez(path, Ia=x[0], Ib=x[1], fs=50),
        lambda path, x: savemat(path.with_suffix(".MAT"), {"current": x.T, "rpm": 1400}),
        lambda path, x: np.savetxt(path.with_suffix(".tsv"), x.T, delimiter="\t"),
    ],
    ids=["npy", "npy by rows", "npz", "mat", "tsv"],
)
def test_every_format_gives_the_same(save, folder, tmp_path, recordings, write_folder):
    assert_same(load(write_folder(tmp_path / "other", recordings, save)), load(folder))


def test_a_zip_from_a_mac(folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("README.txt", "Three motors")
        archive.writestr("labels.csv", "file,label")
        archive.writestr("data/healthy/.DS_Store", b"\0")
        for file in folder.rglob("*"):
            name = unicodedata.normalize("NFD", str(file.relative_to(tmp_path)))
            archive.write(file, name)
            archive.writestr(f"__MACOSX/{name}", b"\0")
    signals = load(tmp_path / "data.zip")
    assert_same(signals, load(folder))
    assert "labels.csv" in notes(signals)


def test_mat_structs_and_cell_arrays(tmp_path, recordings, write_folder):
    plain = dict(zip("abc", recordings.values(), strict=True))
    expected = load(write_folder(tmp_path / "data", plain))
    nested = {k: {f"run{n}": x.T for n, x in enumerate(v)} for k, v in plain.items()}
    savemat(tmp_path / "nested.mat", {"all": nested, "fs": 500})
    assert_same(load(tmp_path / "nested.mat"), expected)
    assert load(tmp_path / "nested.mat").rate == 500
    named = {
        label: {f"run{n}": {"Ia": x[0], "Ib": x[1], "fs": 9} for n, x in enumerate(signals)}
        for label, signals in plain.items()
    }
    savemat(tmp_path / "named.mat", named)
    assert_same(load(tmp_path / "named.mat"), expected)
    entries = [(x, label, 9) for label, signals in plain.items() for x in signals]
    structs = np.array(entries, [("signal", object), ("label", object), ("fs", object)])
    savemat(tmp_path / "structs.mat", {"data": structs})
    assert_same(load(tmp_path / "structs.mat"), expected)
    cells = np.fromiter((x for signals in plain.values() for x in signals), object)
    variables = {"X": cells, "Y": np.repeat([1.0, 2, 3], 5), "classes": list("abc")}
    savemat(tmp_path / "cells.mat", variables)
    assert_same(load(tmp_path / "cells.mat"), expected)


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
def test_one_file_with_signals_labels_and_groups(axes, tmp_path):
    x = np.random.default_rng(0).normal(size=(12, 3, 20))
    labels, groups = ["b", "A", "a", "B"] * 3, np.repeat([7, 8, 9], 4)
    np.savez(tmp_path / "d.npz", signals=x.transpose(axes), labels=labels, groups=groups)
    signals = load(tmp_path / "d.npz")
    np.testing.assert_array_equal(signals.x, x.astype("f"))
    assert signals.y.tolist() == [1, 0, 0, 1] * 3
    assert signals.runs.tolist() == (groups - 7).tolist()


def test_subfolders_are_groups(folder):
    for file in list(folder.glob("*/*")):
        os.renames(file, file.parent / f"motor{int(file.stem[-1]) % 3}" / file.name)
    signals = load(folder)
    assert len(set(signals.runs)) == 3
    assert "Split by group." in notes(signals)


def test_a_copied_recording_stays_with_its_original(folder):
    shutil.copy(folder / "healthy/run0.csv", folder / "healthy/run0 (copy).csv")
    signals = load(folder)
    assert len(signals.origin.names) == 16
    assert len(set(signals.runs)) == 15
    assert "Identical" in notes(signals)


def test_channels_are_matched_by_name(folder, recordings):
    expected = load(folder)
    swapped = recordings["healthy"][1][::-1].T
    np.savetxt(folder / "healthy/run1.csv", swapped, delimiter=",", header="IB,ia", comments="")
    assert_same(load(folder), expected)


@pytest.mark.parametrize(("count", "warning"), [(1, "no honest test"), (2, "Only two recordings")])
def test_few_recordings_are_cut_into_blocks_that_share_no_sample(
    count, warning, tmp_path, write_folder
):
    numbered = np.arange(2 * count * 203.0).reshape(2, count, 1, 203)
    folder = write_folder(tmp_path / "d", dict(zip("ab", numbered, strict=True)), np.save)
    signals = load(folder, 16, 3)
    samples = [set(signals.x[signals.runs == run].ravel()) for run in set(signals.runs)]
    assert len(samples) == 10 * count
    assert sum(map(len, samples)) == len(set().union(*samples))
    assert len(set(signals.origin.outer)) == (10 if count == 1 else 4)
    assert warning in notes(signals)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: np.save(d / "healthy/x", np.ones((3, 99))), "healthy/x.npy has 3 channels"),
        (lambda d: np.save(d / "healthy/x", np.ones((2, 9))), "healthy/x.npy has 9 samples"),
        (lambda d: np.save(d / "healthy/x", np.full((2, 99), np.nan)), "x.npy: .* is missing"),
        (lambda d: np.save(d / "healthy/x", np.ones(99, complex)), "complex"),
        (lambda d: np.savez(d / "healthy/x", a=np.ones(99), b=np.ones(98)), "differ in length"),
        (lambda d: (d / "healthy/x.mat").write_bytes(b"junk" * 99), "x.mat: is damaged"),
        (lambda d: (d / "healthy/x.csv").touch(), "x.csv: is empty"),
        (lambda d: (d / "healthy/x.csv").write_text("U,I\n" + "1,2\n" * 99), "channels U, I"),
        (lambda d: (d / "bent").mkdir(), "'bent' has no recordings"),
        (lambda d: [shutil.rmtree(d / n) for n in ("=worn", "défaut")], "two or more class"),
    ],
)
def test_nothing_is_dropped_in_silence(spoil, message, folder):
    spoil(folder)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_train_and_test_folders_are_not_classes(tmp_path, recordings, write_folder):
    for part in ("train", "test"):
        write_folder(tmp_path / "d" / part, recordings)
    with pytest.raises(InputError, match="already split"):
        load(tmp_path / "d")


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.savez(tmp_path / "d.npz", signals=np.array([Trap(), Trap()]), labels=[0, 1])
    with pytest.raises(InputError, match="pickled"):
        load(tmp_path / "d.npz")
    assert not (tmp_path / "ran").exists()


def test_limits_are_checked_before_reading_or_cutting(folder, tmp_path, write_folder):
    with (folder / "healthy/huge.csv").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)  # sparse
    with pytest.raises(InputError, match="the limit is 4,096 MiB"):
        load(folder)
    long = {label: [np.full(60_000, n) for n in range(3)] for label in "ab"}
    with pytest.raises(InputError, match=r"windows of 9,000 samples, every 1: .* limit"):
        load(write_folder(tmp_path / "long", long, np.save), 9000, 1)
