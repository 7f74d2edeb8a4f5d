import os

import pytest

from seqport import SeqportError
from seqport.bundle.files import replacing_file, replacing_folder

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.mark.parametrize("replacing", [replacing_file, replacing_folder])
def test_a_failed_write_leaves_the_old_content_and_no_litter(tmp_path, replacing):
    (tmp_path / "folder").mkdir()
    old = tmp_path / "folder/old"
    old.write_text("kept")
    target = old if replacing is replacing_file else old.parent
    with pytest.raises(KeyboardInterrupt), replacing(target):
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == [old.parent, old]
    assert old.read_text() == "kept"


def test_a_file_is_replaced_through_its_link_with_its_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing_file(tmp_path / "link") as stream:
        stream.write("new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def owner(path):
    return path.stat().st_uid, path.stat().st_gid


@as_root
def test_a_file_and_a_folder_keep_their_owner(tmp_path):
    (file := tmp_path / "file").touch()
    (folder := tmp_path / "folder").mkdir(0o750)
    for path in file, folder:
        os.chown(path, 1234, 5678)
    with replacing_file(file) as stream, replacing_folder(folder) as staged:
        stream.write("new")
        (staged / "inside").touch()
    assert {owner(path) for path in (file, folder, folder / "inside")} == {(1234, 5678)}
    assert (file.read_text(), folder.stat().st_mode & 0o777) == ("new", 0o750)


@as_root
@pytest.mark.parametrize("content", ["a", "longer than before"])
def test_a_user_who_may_not_change_the_owner_writes_in_place(tmp_path, monkeypatch, content):
    def refuse(*_):
        raise PermissionError

    (file := tmp_path / "file").write_text("before")
    os.chown(file, 1234, 5678)
    monkeypatch.setattr(os, "chown", refuse)
    with replacing_file(file) as stream:
        stream.write(content)
    assert (file.read_text(), owner(file)) == (content, (1234, 5678))


def test_hard_links_stay_one_file(tmp_path):
    (tmp_path / "file").write_text("before")
    os.link(tmp_path / "file", tmp_path / "twin")
    with replacing_file(tmp_path / "file") as stream:
        stream.write("new")
    assert (tmp_path / "twin").read_text() == "new"


@pytest.mark.parametrize("replacing", [replacing_file, replacing_folder])
def test_a_full_disk_names_the_target(tmp_path, replacing):
    with pytest.raises(SeqportError, match="target: No space left"), replacing(tmp_path / "target"):
        os.write(os.open("/dev/full", os.O_WRONLY), b"x")
