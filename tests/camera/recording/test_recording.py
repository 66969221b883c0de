import contextlib
import errno
import time
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.writer import Writer

from cortimap.camera.frame import Frame, Origin
from cortimap.camera.recording import codec
from cortimap.camera.recording import writer as recorder_module
from cortimap.camera.recording.container import McapWriter
from cortimap.camera.recording.format import CalibrationNames, MapHeader
from cortimap.camera.recording.reader import DamageError, Recording
from cortimap.camera.recording.writer import Recorder
from cortimap.core.errors import InputError
from cortimap.core.layers import LABELS
from support import eventually

PIXELS = np.random.default_rng(0).integers(0, 1024, (4, 3, 4), np.uint16)
RELEASED = Path(__file__).parents[2] / "formats" / "v1" / "recording.mcap"


def frame(number):
    return Frame(PIXELS[number % 4], number, time.monotonic(), time.time_ns(), Origin.LIVE)


def record(path, calibration=None, numbers=range(4)):
    recorder = Recorder(path)
    for count, number in enumerate(numbers):
        while count - recorder.frames > 8:
            recorder._wake.set()
            time.sleep(0.002)
        recorder.add_frame(frame(number), calibration)
    recorder.add_event({"type": "something"})
    recorder.close()
    return path


def readable_frames(recording):
    frames = {}
    for index in range(len(recording)):
        with contextlib.suppress(DamageError):
            header, frames[header.number] = recording.frame(index)
    return frames


def add_map(recorder, calibration, number, previous):
    names = CalibrationNames.of(calibration)
    header = MapHeader(frame=number, previous=previous, model="models/m.onnx", calibration=names, display={})
    return recorder.add_map(header, {LABELS: np.ones((2, 2), np.uint8)}, calibration, b"model")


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


@pytest.mark.parametrize("kind", [SeekingReader, NonSeekingReader])
def test_mcaps_own_readers_open_it(tmp_path, calibration, kind):
    with record(tmp_path / "r.mcap", calibration).open("rb") as file:
        messages = kind(file, validate_crcs=True).iter_messages(["/frames"])
        assert [message.sequence for _, _, message in messages] == [0, 1, 2, 3]
        file.seek(0)
        reader = SeekingReader(file, validate_crcs=True)
        summary = reader.get_summary()
        assert summary.statistics.message_count == len(summary.chunk_indexes) == 7
        assert len(list(reader.iter_attachments())) == 2 * 3
        assert [entry.metadata for entry in reader.iter_metadata()] == [{"format_version": "2"}]


def test_other_files_are_refused_for_what_they_are(tmp_path):
    with (tmp_path / "other.mcap").open("wb") as file:
        writer = Writer(file, use_chunking=False)
        writer.start()
        writer.add_message(writer.register_channel("/frames", "json", 0), 5, b"{}", 5)
        writer.finish()
    later = record(tmp_path / "r.mcap").read_bytes().replace(b"version\1\0\0\x002", b"version\1\0\0\x003")
    (tmp_path / "later.mcap").write_bytes(later)
    (tmp_path / "noise.mcap").write_bytes(PIXELS.tobytes())
    for name, reason in (("other", "not a cortimap"), ("later", "version 3"), ("noise", "not an MCAP")):
        with pytest.raises(InputError, match=reason):
            Recording(tmp_path / f"{name}.mcap")


def test_a_cut_or_growing_file_gives_every_whole_frame(tmp_path):
    content, counts = record(tmp_path / "r.mcap").read_bytes(), []
    with (tmp_path / "cut.mcap").open("wb", buffering=0) as file, Recording(tmp_path / "cut.mcap") as growing:
        for start in range(0, len(content), 7):
            file.write(content[start : start + 7])
            growing.refresh()
            with Recording(tmp_path / "cut.mcap") as cut:
                assert (len(cut), cut.complete, cut.losses()) == (len(growing), growing.complete, ([], None))
            counts.append(len(growing))
            assert not counts[-1] or np.array_equal(growing.frame(counts[-1] - 1)[1], PIXELS[counts[-1] - 1])
        assert growing.complete
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3, 4}


def test_refreshing_reads_only_what_was_appended(tmp_path, monkeypatch):
    content = record(tmp_path / "r.mcap", numbers=range(60)).read_bytes()
    (path := tmp_path / "growing.mcap").write_bytes(content[: len(content) // 2])
    with Recording(path) as recording:
        known, offsets, read = recording._frames.offsets[-1], [], recording._index._read
        monkeypatch.setattr(
            recording._index, "_read", lambda *args: (offsets.append(args[0]), read(*args))[1]
        )
        path.write_bytes(content)
        recording.refresh()
        assert (len(recording), min(offsets) > known) == (60, True)


def test_damage_anywhere_is_named_and_costs_under_a_second(tmp_path):
    content, random = record(tmp_path / "r.mcap", numbers=range(25)).read_bytes(), np.random.default_rng(0)
    with Recording(tmp_path / "r.mcap") as recording:
        heads = [offset + step for offset in recording._frames.offsets[10:12] for step in range(130)]
    version = content.index(b"format_version") + 18  # Any other digit may be a later release's.
    for place in {*heads, *range(0, 300, 3), *random.integers(len(content) - 8, size=100).tolist()} - {
        version
    }:
        damaged = bytearray(content)
        if place % 8 or place > len(content) - 4200:
            damaged[place] ^= 1 << random.integers(8)
        else:
            damaged[place : place + 4096] = bytes(4096)
        (tmp_path / "bad.mcap").write_bytes(damaged)
        with Recording(tmp_path / "bad.mcap") as recording:
            losses, frames = recording.losses(range(len(recording))), readable_frames(recording)
            assert recording.complete
        assert (bool(losses.damage), losses.never_recorded) == (True, None), place
        assert len(frames) >= 25 - 14, place
        assert all(np.array_equal(pixels, PIXELS[number % 4]) for number, pixels in frames.items())


def test_a_damaged_key_frame_is_named_with_the_frames_that_need_it(tmp_path):
    content = bytearray(record(tmp_path / "r.mcap", numbers=[*range(25), 30]).read_bytes())
    content[content.index(b'"number":10,')] ^= 1
    (tmp_path / "r.mcap").write_bytes(content)
    with Recording(tmp_path / "r.mcap") as recording:
        assert recording.losses(range(26)) == (["10 frames (10–19)"], "5 frames (25–29) never recorded")


def test_a_damaged_reference_comes_from_its_spare_copy(tmp_path, calibration):
    content = bytearray(record(tmp_path / "r.mcap", calibration).read_bytes())
    content[content.index(b"image/tiff") + 2000] ^= 1
    (tmp_path / "r.mcap").write_bytes(content)
    with Recording(tmp_path / "r.mcap") as recording:
        assert recording.calibration(recording.frame(0)[0].calibration).id == calibration.id
        assert recording.losses().damage == [f"the attachment 'references/{calibration.white.id}.tif'"]


def test_the_first_releases_recording_opens_whole_and_survives_a_wrong_length(tmp_path):
    with Recording(RELEASED) as recording:
        whole, first = readable_frames(recording), recording._frames.offsets[0]
        assert (recording.complete, recording.losses(range(len(recording))).damage) == (True, [])
    with RELEASED.open("rb") as file:
        assert [m.sequence for _, _, m in NonSeekingReader(file).iter_messages(["/frames"])] == list(whole)
    for bit in range(64):
        content = bytearray(RELEASED.read_bytes())
        content[first + 1 + bit // 8] ^= 1 << bit % 8
        (tmp_path / "bad.mcap").write_bytes(content)
        with Recording(tmp_path / "bad.mcap") as recording:
            assert list(readable_frames(recording)) == list(whole)[1:], bit
            assert recording.losses().damage


def test_frames_that_the_source_skipped_count_as_lost(tmp_path):
    with Recording(record(tmp_path / "r.mcap", numbers=[5, 6, 48, 49])) as recording:
        assert list(recording.events())[-1]["lost_frames"] == 41


def test_no_map_rests_on_what_is_not_in_the_file(tmp_path, calibration, monkeypatch):
    recorder, add_message, previous = Recorder(tmp_path / "r.mcap"), McapWriter.add_message, None

    def failing(writer, topic, sequence, *rest):
        if (topic, sequence) in (("/frames", 4), ("/maps", 9)):
            raise OSError(errno.EIO, "it failed")
        add_message(writer, topic, sequence, *rest)

    monkeypatch.setattr(McapWriter, "add_message", failing)
    for number in range(14):
        if number:  # The first came before the recording began.
            recorder.add_frame(frame(number), calibration)
        previous = number if add_map(recorder, calibration, number, previous) else None
        recorder.add_event({"type": "mapped"})
        eventually(lambda count=number + 2: recorder._events == count)
    recorder.close()
    with Recording(tmp_path / "r.mcap") as recording:
        maps = {header.frame: header.previous for header, _ in map(recording.map, range(recording.map_count))}
        assert set(maps) <= set(readable_frames(recording))
        assert {3, 8, 13} <= set(maps) >= set(maps.values()) - {None}
        assert (recording.complete, recorder.lost_frames) == (True, 1)


def test_an_existing_file_is_never_overwritten(tmp_path):
    content = record(tmp_path / "r.mcap").read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        Recorder(tmp_path / "r.mcap")
    assert (tmp_path / "r.mcap").read_bytes() == content


def test_a_slow_disk_loses_and_counts_frames(tmp_path, monkeypatch):
    recorder, write = Recorder(tmp_path / "r.mcap"), McapWriter.add_message
    monkeypatch.setattr(McapWriter, "add_message", lambda *args: (time.sleep(0.02), write(*args)))
    for number in range(100):
        recorder.add_frame(frame(number), None)
    assert recorder.status().problem == "the disk or the processor is too slow"
    recorder.close()
    with Recording(tmp_path / "r.mcap") as recording:
        assert 0 < len(recording) == 100 - recorder.lost_frames < 100
        assert len(readable_frames(recording)) == len(recording)


def test_a_slow_processor_compresses_less_and_keeps_every_frame(tmp_path, monkeypatch):
    recorder, compress = Recorder(tmp_path / "r.mcap"), codec.compress
    monkeypatch.setattr(codec, "compress", lambda *args: (time.sleep(0.05), compress(*args))[1])
    for number in range(20):
        recorder.add_frame(frame(number), None)
    recorder.close()
    with Recording(tmp_path / "r.mcap") as recording:
        assert {recording.frame_header(index).codec for index in range(20)} == {"blosc", "mosaic"}
        assert np.array_equal(list(readable_frames(recording).values()), np.tile(PIXELS, (5, 1, 1)))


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
