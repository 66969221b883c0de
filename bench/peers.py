"""What a capable person would write without cortimap. Run as a program, it stands beside our commands."""

import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

CAPTURES = Path(__file__).resolve().parents[2] / "shared" / "data" / "captures"
THREADS = os.cpu_count() or 1
ROWS, COLUMNS, SIDE, BANDS = 217, 409, 5, 25


def sensor_matrix() -> np.ndarray:
    rows = [line.split(",") for line in (CAPTURES / "sensor.csv").read_text().splitlines()]
    return np.array([row[1:] for row in rows if row[0][:1].isdigit()], np.float32)


def constants_of(model: str | Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """A model file's weights, and its metadata."""
    import onnx

    file = onnx.load(model)
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor).squeeze() for tensor in file.graph.initializer}
    return weights, {entry.key: json.loads(entry.value) for entry in file.metadata_props}


class Strips:
    """Shares strips of rows among threads. NumPy is quickest so, with strips that fit the cache and BLAS unthreaded."""

    def __init__(self, threads: int, height: int = 28) -> None:
        from threadpoolctl import threadpool_limits

        threadpool_limits(1, "blas")
        strips = [slice(top, min(top + height, ROWS)) for top in range(0, ROWS, height)]
        self._shares = np.array_split(np.array(strips), threads)
        self._pool = ThreadPoolExecutor(threads)

    def __call__(self, work: Callable[[slice, int], object]) -> None:
        """`work` gets the rows, and the number of its thread."""

        def run(thread: int) -> None:
            with np.errstate(all="ignore"):
                for rows in self._shares[thread]:
                    work(rows, thread)

        others = [self._pool.submit(run, thread) for thread in range(1, len(self._shares))]
        run(0)
        for other in others:
            other.result()


class NumpyChain:
    """Equations 1–4 in float32, in our layout, with every buffer reused. It looks for neither glare nor shadow."""

    def __init__(self, threads: int = THREADS) -> None:
        import cv2

        white, dark = (
            self.cells(cv2.imread(str(CAPTURES / f"{name}.tif"), -1)).astype(np.float32, order="C")
            for name in ("white", "dark")
        )
        self.dark, self.gain, self.matrix = dark, 1 / np.maximum(white - dark, 1), sensor_matrix()
        self.strips, self.cube = Strips(threads), np.empty((ROWS, BANDS, COLUMNS), np.float32)
        self._cells = np.empty((threads, *dark.shape), np.float32)

    @staticmethod
    def cells(frame: np.ndarray) -> np.ndarray:
        return frame[: ROWS * SIDE, : COLUMNS * SIDE].reshape(ROWS, SIDE, COLUMNS, SIDE).swapaxes(2, 3)

    def strip(self, frame: np.ndarray, rows: slice, thread: int) -> np.ndarray:
        cells = self._cells[thread, : rows.stop - rows.start]
        np.copyto(cells, self.cells(frame)[rows])
        cells -= self.dark[rows]
        cells *= self.gain[rows]
        spectra = np.matmul(self.matrix, cells.reshape(-1, BANDS, COLUMNS), out=self.cube[rows])
        spectra *= np.sqrt(BANDS / (np.einsum("rbc,rbc->rc", spectra, spectra) + 1e-12))[:, None]
        return spectra

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        self.strips(lambda rows, thread: self.strip(frame, rows, thread))
        return self.cube


class IntensityDifference:
    """Demosaicking after Mihoubi et al. 2015: each cell's difference from the 5×5 mean, interpolated bilinearly."""

    BANDS, GAIN = (5, 16, 21), 400

    def __init__(self, white: np.ndarray, dark: np.ndarray, matrix: np.ndarray) -> None:
        self.dark = dark[:1085, :2045].astype(np.float32)
        self.gain, self.matrix = 1 / np.maximum(white[:1085, :2045] - self.dark, 1), matrix.astype(np.float32)
        self.tent = np.convolve(np.ones(5, np.float32), np.ones(5, np.float32)) / 5
        self.weights = [np.tile(self.matrix[band].reshape(5, 5), (217, 409)) for band in self.BANDS]

    def _mean_and_difference(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        import cv2

        mosaic = frame[:1085, :2045] - self.dark
        mosaic *= self.gain
        mean = cv2.blur(mosaic, (5, 5))
        mosaic -= mean
        return mean, mosaic

    def spectra(self, frame: np.ndarray, bands: tuple[int, ...] = tuple(range(25))) -> np.ndarray:
        import cv2

        mean, difference = self._mean_and_difference(frame)
        cells = np.empty((25, 1085, 2045), np.float32)
        for cell, (row, column) in enumerate(np.ndindex(5, 5)):
            padded = cv2.copyMakeBorder(difference[row::5, column::5], 1, 1, 1, 1, cv2.BORDER_REPLICATE)
            cells[cell] = cv2.resize(padded, None, fx=5, fy=5)[7 - row :, 7 - column :][:1085, :2045]
        planes = (self.matrix[list(bands)] @ cells.reshape(25, -1)).reshape(-1, 1085, 2045)
        planes += mean
        return planes.transpose(1, 2, 0)

    def picture(self, frame: np.ndarray) -> np.ndarray:
        import cv2

        planes = self.spectra(frame, self.BANDS).transpose(2, 0, 1)
        return cv2.merge([cv2.convertScaleAbs(plane, alpha=self.GAIN) for plane in planes])

    def folded_picture(self, frame: np.ndarray) -> np.ndarray:
        """The same, as every step is linear: each pixel is weighted for a band first, and interpolated once."""
        import cv2

        mean, difference = self._mean_and_difference(frame)
        planes = (cv2.sepFilter2D(difference * weights, -1, self.tent, self.tent) for weights in self.weights)
        return cv2.merge([cv2.addWeighted(p, self.GAIN, mean, self.GAIN, 0, dtype=cv2.CV_8U) for p in planes])


class NumpySvm:
    def __init__(self, model: str | Path, threads: int = THREADS) -> None:
        self.chain, self.constants = NumpyChain(threads), constants_of(model)[0]

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        labels = np.ones((ROWS, COLUMNS), np.uint8)

        def label(rows: slice, thread: int) -> None:
            scores = self.constants["weights"] @ self.chain.strip(frame, rows, thread)
            scores += self.constants["biases"][:, None]
            best = scores.max(axis=1)
            for channel in range(1, scores.shape[1]):  # Much quicker than argmax along this axis.
                np.maximum(
                    labels[rows], (scores[:, channel] == best) * np.uint8(channel + 1), out=labels[rows]
                )

        self.chain.strips(label)
        return labels


def classify(model: str, folder: str, out: str) -> None:
    """A file a thread."""
    import cv2

    paths, colours = (
        sorted(Path(folder).iterdir()),
        np.random.default_rng(0).integers(0, 255, (256, 3), np.uint8),
    )
    Path(out).mkdir(exist_ok=True)

    def run(thread: int) -> None:
        svm = NumpySvm(model, threads=1)
        for path in paths[thread::THREADS]:
            labels = svm(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
            np.save(f"{out}/{path.stem}.labels.npy", labels)
            cv2.imwrite(f"{out}/{path.stem}.map.png", colours.take(labels, axis=0))
            shares = np.bincount(labels.ravel()) / labels.size
            Path(f"{out}/{path.stem}.json").write_text(json.dumps(shares.tolist()))

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(run, range(THREADS)))


def serve(model: str, *_: str) -> None:
    import io
    import socket

    import uvicorn
    from fastapi import FastAPI, Request, Response

    app, svm = FastAPI(), NumpySvm(model)

    @app.get("/readyz")
    async def empty() -> None:
        pass

    @app.post("/v1/classify")
    async def classify_upload(request: Request) -> Response:
        np.save(reply := io.BytesIO(), svm(np.load(io.BytesIO(await request.body()))))
        return Response(reply.getvalue(), media_type="application/x-npy")

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False)).run([listener])


if __name__ == "__main__":
    {"classify": classify, "serve": serve}[sys.argv[1]](*sys.argv[2:])
