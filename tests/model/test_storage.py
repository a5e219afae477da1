import json
import os
import sys
from pathlib import Path

import pytest

from polyverify import InputError, storage
from polyverify.storage import require_free_file, require_free_folder, write_file, write_folder


def bundle(text):
    return {"certificate.json": json.dumps({"sha256": {"model.json": ""}}).encode(), "model.json": text}


def contents(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def fail_at(monkeypatch, step, after, error):
    """Raise before or after the given one among all syncs and renames."""
    calls = []

    def failing(real):
        def call(*arguments):
            calls.append(real)
            mine = len(calls) == step
            if after or not mine:
                real(*arguments)
            if mine:
                raise error

        return call

    for owner, name in ((os, "fsync"), (Path, "rename"), (Path, "replace")):
        monkeypatch.setattr(owner, name, failing(getattr(owner, name)))


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")], ids=repr)
@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("step", [1, 2, 3, 4])
def test_an_interrupted_replacement_leaves_one_whole_bundle(tmp_path, monkeypatch, step, after, error):
    monkeypatch.setattr(storage, "_exchanged", lambda *folders: False)
    write_folder(tmp_path / "out", bundle(b"old"))
    before = contents(tmp_path)
    fail_at(monkeypatch, step, after, error)
    with pytest.raises((KeyboardInterrupt, InputError)):
        write_folder(tmp_path / "out", bundle(b"new"), overwrite=True)
    assert contents(tmp_path) == before | ({"out/model.json": b"new"} if (step, after) == (4, True) else {})


@pytest.mark.parametrize("step", [1, 2])
def test_an_interrupted_write_leaves_nothing_new(tmp_path, monkeypatch, step):
    (tmp_path / "file").write_bytes(b"old")
    for write, name, content in ((write_file, "file", b"new"), (write_folder, "out", bundle(b"new"))):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            fail_at(patch, step, False, KeyboardInterrupt())
            write(tmp_path / name, content, overwrite=True)
        assert contents(tmp_path) == {"file": b"old"}


def test_nothing_is_replaced_unasked_and_other_files_never(tmp_path):
    write_folder(tmp_path / "out", bundle(b"old"))
    with pytest.raises(InputError, match="--force"):
        write_folder(tmp_path / "out", bundle(b"new"))
    with pytest.raises(InputError, match="--force"):
        write_file(tmp_path / "out" / "model.json", b"new")
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="notes"):
        write_folder(tmp_path / "out", bundle(b"new"), overwrite=True)
    assert (tmp_path / "out" / "model.json").read_bytes() == b"old"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may lack an exchange of folders")
def test_a_replaced_bundle_is_never_without_its_name(tmp_path, monkeypatch):
    write_folder(tmp_path / "out", bundle(b"old"))
    monkeypatch.delattr(Path, "rename")  # a kill between two renames would leave no bundle
    write_folder(tmp_path / "out", bundle(b"new"), overwrite=True)
    assert (tmp_path / "out" / "model.json").read_bytes() == b"new"
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_browser_does_not_stand_in_the_way(tmp_path, overwrite):
    write_folder(tmp_path / "out", bundle(b"old") if overwrite else {})
    (tmp_path / "out" / ".DS_Store").write_bytes(b"icons")
    write_folder(tmp_path / "out", bundle(b"new"), overwrite)
    assert contents(tmp_path / "out") == bundle(b"new")


def test_a_result_whose_name_was_taken_meanwhile_is_kept_beside_it(tmp_path):
    require_free_folder(tmp_path / "out", overwrite=False)
    require_free_file(tmp_path / "m.json", overwrite=False)
    (tmp_path / "out").mkdir()
    for name in ("out/notes.txt", "m.json", "m-2.json"):
        (tmp_path / name).write_bytes(b"theirs")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"result is in .*out-2"):
        write_folder(tmp_path / "out", bundle(b"mine"))
    with pytest.raises(InputError, match=r"result is in .*m-3\.json"):
        write_file(tmp_path / "m.json", b"mine")
    assert before.items() <= contents(tmp_path).items()
    assert (tmp_path / "out-2/model.json").read_bytes() == (tmp_path / "m-3.json").read_bytes() == b"mine"
