import pytest

from cortimap.core.files import replacing, visible_files, write_whole


def test_a_failed_write_leaves_the_old_file_and_no_scratch(tmp_path):
    write_whole(tmp_path / "a.bin", b"old")

    def fail():
        with replacing(tmp_path / "a.bin") as scratch:
            scratch.write_bytes(b"half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_files_come_in_counting_order_without_hidden_ones(tmp_path):
    for name in ("f10.tif", "F2.tif", "._f1.tif"):
        (tmp_path / name).touch()
    assert [path.name for path in visible_files(tmp_path)] == ["F2.tif", "f10.tif"]
