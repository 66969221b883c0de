import time

import numpy as np
import pytest
from mcap.reader import make_reader

from cortimap.camera.frame import Frame, Origin
from cortimap.camera.recording import writer as recorder_module
from cortimap.camera.recording.reader import Recording
from cortimap.camera.recording.writer import Recorder
from cortimap.core.errors import InputError
from support import eventually

PIXELS = np.random.default_rng(0).integers(0, 1024, (4, 3, 4), np.uint16)


def frame(number):
    return Frame(PIXELS[number % 4], number, time.monotonic(), time.time_ns(), Origin.LIVE)


def record(path, calibration=None):
    recorder = Recorder(path)
    for number in range(4):
        recorder.add_frame(frame(number), calibration)
    recorder.add_event({"type": "something"})
    recorder.close()
    return path


def test_frames_references_and_events_come_back(tmp_path, calibration):
    with Recording(record(tmp_path / "r.mcap", calibration)) as recording:
        assert np.array_equal([recording.frame(index)[1] for index in range(4)], PIXELS)
        assert recording.calibration(recording.frame(0)[0].calibration).id == calibration.id
        assert [event["type"] for event in recording.events()] == [
            "recording started",
            "something",
            "recording stopped",
        ]
        assert recording.complete


def test_mcaps_own_reader_opens_it(tmp_path, calibration):
    with record(tmp_path / "r.mcap", calibration).open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert [message.sequence for _, _, message in reader.iter_messages(["/frames"])] == [0, 1, 2, 3]
        assert len(list(reader.iter_attachments())) == 3


def test_a_cut_at_any_byte_keeps_every_whole_frame(tmp_path):
    content, counts = record(tmp_path / "r.mcap").read_bytes(), []
    for cut in range(len(content)):
        (tmp_path / "cut.mcap").write_bytes(content[:cut])
        with Recording(tmp_path / "cut.mcap") as recording:
            counts.append(len(recording))
            assert all(
                np.array_equal(recording.frame(index)[1], PIXELS[index]) for index in range(len(recording))
            )
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3, 4}


def test_damage_never_gives_wrong_pixels(tmp_path):
    content, refused = record(tmp_path / "r.mcap").read_bytes(), 0
    for index in range(0, len(content), 3):
        (tmp_path / "bad.mcap").write_bytes(
            content[:index] + bytes([content[index] ^ 0x14]) + content[index + 1 :]
        )
        try:
            with Recording(tmp_path / "bad.mcap") as recording:
                for _, pixels in map(recording.frame, range(len(recording))):
                    assert any(np.array_equal(pixels, original) for original in PIXELS)
        except InputError:
            refused += 1
    assert refused > 100


def test_an_existing_file_is_never_overwritten(tmp_path):
    content = record(tmp_path / "r.mcap").read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        Recorder(tmp_path / "r.mcap")
    assert (tmp_path / "r.mcap").read_bytes() == content


def test_a_slow_disk_loses_and_counts_frames(tmp_path, monkeypatch):
    recorder, write = Recorder(tmp_path / "r.mcap"), recorder_module._WholeRecords.write
    monkeypatch.setattr(
        recorder_module._WholeRecords, "write", lambda *args: (time.sleep(0.02), write(*args))
    )
    for number in range(100):
        recorder.add_frame(frame(number), None)
    assert recorder.status().problem == "the disk is too slow"
    recorder.close()
    with Recording(tmp_path / "r.mcap") as recording:
        assert 0 < len(recording) == 100 - recorder.lost_frames < 100


def test_recording_pauses_before_the_disk_is_full_and_resumes(tmp_path, monkeypatch):
    recorder = Recorder(tmp_path / "r.mcap")
    with monkeypatch.context() as patch:
        patch.setattr(recorder_module, "RESERVE_BYTES", 2**60)
        eventually(
            lambda: recorder.add_frame(frame(0), None) or recorder.status().problem == "the disk is full"
        )
    before = recorder.frames
    eventually(lambda: recorder.add_frame(frame(1), None) or recorder.frames > before + 3)
    recorder.close()
    assert recorder.lost_frames > 0
