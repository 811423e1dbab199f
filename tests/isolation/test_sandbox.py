import os
import random
import shutil
from pathlib import Path

import pytest

from hpo.errors import HpoError
from hpo.isolation import snapshot as module
from hpo.isolation.sandbox import Sandbox, salvage

NAMES = [
    "a.txt",
    "new.txt",
    "data/b.txt",
    "data/deep/c.txt",
    ".hidden/d",
    "results/own.json",
    "x/y/z",
]


def content(folder):
    paths = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def make(project):
    for name in ("a.txt", "data/b.txt", "data/deep/c.txt", ".hidden/d", "results/own.json"):
        project.write(f"job/{name}", name)
    project.write("beside/e.txt", "beside")
    (project.path / "scratch").mkdir()

    def make(*shared):
        origin = project.path / "job"
        taken = module.Snapshot(origin, project.path / "scratch/key", [origin / s for s in shared])
        box = Sandbox(taken, project.path / "scratch/sandbox-1-key")
        box.begin("there", {})
        return box

    return make


@pytest.mark.parametrize("seed", range(20))
def test_whatever_a_job_does_is_collected_and_undone(make, seed):
    box, rng = make(), random.Random(seed)
    clean = content(box.origin)
    for _ in range(4):
        written = {}
        for _ in range(rng.randrange(6)):
            name = rng.choice(NAMES)
            path, action = box.folder / name, rng.choice(["write", "rename", "delete", "clear"])
            if action == "clear" and path.parent != box.folder:
                shutil.rmtree(path.parent, ignore_errors=True)
            elif action in ("delete", "clear"):
                path.unlink(missing_ok=True)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                written[name] = rng.randbytes(len(name))  # the same size as before
                draft = path if action == "write" else path.with_name("draft")
                draft.write_bytes(written[name])
                draft.replace(path)
        left = {name: text for name, text in written.items() if (box.folder / name).exists()}
        assert box.collect(by_path=False) == left | {"output.log": b""}
        assert content(box.folder) == content(box.origin) == clean
        assert not (box.folder / "x").exists()
        box.begin("there", {})


def test_paths_above_the_folder_are_read_and_new_files_there_are_kept(make):
    box = make()
    assert (box.folder / "../beside/e.txt").read_text() == "beside"
    (box.folder / "../out.txt").write_text("up")
    files = box.collect(by_path=False)
    assert files["_up/out.txt"] == b"up"
    assert not (box.folder / "../out.txt").exists()
    box.begin("there", files)
    assert (box.folder / "../out.txt").read_text() == "up"


def test_a_shared_folder_is_the_users_own(make):
    box = make("data/deep")
    (box.folder / "data/deep/cache").write_text("all")
    assert list(box.collect(by_path=False)) == ["output.log"]
    assert (box.origin / "data/deep/cache").read_text() == "all"


def test_a_file_that_is_too_large_to_copy_is_not_written_through(make, monkeypatch):
    monkeypatch.setattr(module, "COPIED_BYTES", 0)
    box = make()
    with box.guarded(), (box.folder / "a.txt").open("a") as file:
        file.write("+")
    assert box.collect(by_path=False)["a.txt"] == b"a.txt+"
    assert (box.origin / "a.txt").read_text() == (box.folder / "a.txt").read_text() == "a.txt"
    box.begin("there", {})
    os.system(f"echo compiled code > {box.folder}/a.txt")
    with pytest.raises(HpoError, match=r"a\.txt changed during the run"):
        box.collect(by_path=False)


def test_what_the_import_wrote_is_there_for_every_job(make):
    box = make()
    (box.folder / "logs").mkdir()
    with (box.folder / "logs/train.log").open("ab", buffering=0) as log:
        log.write(b"import ")
        box.settle()
        for word in (b"one", b"two"):
            box.begin("there", {})
            log.write(word)
            assert box.collect(by_path=False)["logs/train.log"] == b"import " + word


def test_the_files_of_a_job_that_never_ended_are_found_later(make):
    box = make()
    (box.folder / "half.ckpt").write_bytes(bytes(2**20))
    ((destination, files),) = salvage(box.home.parent, "*", by_path=True)
    assert (destination, files["half.ckpt"].stat().st_size) == ("there", 2**20)
    assert not box.home.exists()


def test_a_checkpoint_is_copied_whatever_its_size(project, make, monkeypatch):
    monkeypatch.setattr(module, "COPIED_BYTES", 0)
    own = project.write("job/last.ckpt", "the user's")
    box = make()
    os.system(f"echo new > {box.folder}/last.ckpt")
    assert (box.collect(by_path=False)["last.ckpt"], own.read_text()) == (b"new\n", "the user's")


def test_a_folder_that_is_too_large_to_copy_is_not_shared_in_silence(make, monkeypatch):
    monkeypatch.setattr(module, "MAX_ENTRIES", 4)
    box = make()
    (box.folder / "data/best.pt").touch()
    with pytest.raises(HpoError, match="data changed during the run"):
        box.collect(by_path=False)


def test_a_worker_that_starts_late_gets_the_folder_as_the_first_did(project):
    project.write("job/a.txt", "before")
    for worker in (1, 2):
        taken = module.Snapshot.once(project.path / "job", project.path / "scratch/key", [])
        box = Sandbox(taken, project.path / f"scratch/sandbox-{worker}-key")
        assert content(box.folder) == {"a.txt": b"before"}
        project.write("job/a.txt", "edited")
        project.write("job/b.txt", "added")
