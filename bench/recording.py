"""The size of recordings, and the time to write and reach a frame, against the best lossless codecs at hand."""

import tempfile
import time
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.frame import Frame, Origin
from cortimap.camera.recording import codec
from cortimap.camera.recording.reader import Recording
from cortimap.camera.recording.writer import Recorder
from cortimap.camera.sensor import to_cells
from cortimap.camera.simulation.scene import Scene, simulated_sensor

FPS, COUNT = 14, 140
PEERS: dict[str, Any] = {
    "Blosc, shuffled by bit": lambda planes: imagecodecs.blosc_encode(
        planes, 3, compressor="lz4", shuffle="bitshuffle", numthreads=1
    ),
    "JPEG-LS on each cell's plane": imagecodecs.jpegls_encode,
}


def record(path: Path, frames: list[np.ndarray], calibration: Calibration) -> None:
    recorder, start, cpu = Recorder(path), time.monotonic(), time.process_time()
    for number, pixels in enumerate(frames):
        time.sleep(max(start + number / FPS - time.monotonic(), 0))
        recorder.add_frame(
            Frame(pixels, number, time.monotonic(), time.time_ns(), Origin.SIMULATED), calibration
        )
    recorder.close()
    size = path.stat().st_size / recorder.frames
    print(
        f"The whole file: {8 * size / frames[0].size:.2f} bits a value, {size * FPS * 3600 / 1e9:.0f} GB an hour, "
        f"{(time.process_time() - cpu) / recorder.frames * 1e3:.0f} ms of CPU a frame, "
        f"{recorder.lost_frames} frames lost"
    )


def reach(path: Path, frames: list[np.ndarray]) -> None:
    with Recording(path) as recording:
        in_turn = np.arange(len(recording))
        for name, order in (
            ("in turn", in_turn),
            ("at random", np.random.default_rng(0).permutation(in_turn)),
        ):
            times = []
            for index in order.tolist():
                start = time.thread_time(), time.perf_counter()
                header, pixels = recording.frame(index)
                times.append((time.thread_time() - start[0], time.perf_counter() - start[1]))
                assert np.array_equal(pixels, frames[header.number])
            cpu, wall = 1e3 * np.transpose(times)
            print(
                f"A frame {name}: median {np.median(wall):.0f} ms, at most {wall.max():.0f} ms ({cpu.max():.0f} of CPU)"
            )


def main() -> None:
    scene = Scene(simulated_sensor(), 1)
    frames = [scene.render(number / FPS) for number in range(COUNT)]
    with tempfile.TemporaryDirectory() as folder:
        record(
            Path(folder) / "r.mcap",
            frames,
            Calibration(scene.sensor, scene.reference("white"), scene.reference("dark")),
        )
        reach(Path(folder) / "r.mcap", frames)
    mosaic = frames[5][:1085, :2045]
    planes = np.moveaxis(to_cells(mosaic, (5, 5)), 2, 0).reshape(-1, 409).copy()
    ours = {"Ours, against a key frame": lambda _: codec.compress(mosaic, frames[0][:1085, :2045])}
    for name, encode in (ours | PEERS).items():
        start = time.thread_time()
        bits = 8 * len(encode(planes)) / planes.size
        print(f"{name}: {bits:.2f} bits a value in {(time.thread_time() - start) * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
