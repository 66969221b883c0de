"""What a capable person would write without cortimap. Run as a program, it stands beside our commands."""

import json
import sys
from pathlib import Path

import numpy as np

CAPTURES = Path(__file__).resolve().parents[2] / "shared" / "data" / "captures"


class NumpyChain:
    """Equations 1–4 in float32, with the references prepared once and no array copied twice."""

    def __init__(self) -> None:
        import cv2

        white, dark = (
            self.cells(cv2.imread(str(CAPTURES / f"{name}.tif"), -1)) for name in ("white", "dark")
        )
        self.dark, self.gain = dark, 1 / np.maximum(white - dark, 1)
        rows = [line.split(",") for line in (CAPTURES / "sensor.csv").read_text().splitlines()]
        self.matrix = np.array([row[1:] for row in rows if row[0][:1].isdigit()], np.float32).T.copy()

    @staticmethod
    def cells(frame: np.ndarray) -> np.ndarray:
        return (
            frame[:1085, :2045]
            .reshape(217, 5, 409, 5)
            .transpose(0, 2, 1, 3)
            .astype(np.float32, order="C")
            .reshape(-1, 25)
        )

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        cells = self.cells(frame)
        cells -= self.dark
        cells *= self.gain
        spectra = cells @ self.matrix
        spectra /= np.sqrt(np.einsum("pb,pb->p", spectra, spectra) / 25 + 1e-12)[:, None]
        return spectra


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
    def __init__(self, model: str | Path) -> None:
        import onnx

        constants = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(model).graph.initializer}
        self.chain, self.weights, self.biases = (
            NumpyChain(),
            constants["weights"][:, :, 0, 0].T.copy(),
            constants["biases"],
        )

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return (
            ((self.chain(frame) @ self.weights + self.biases).argmax(axis=1) + 1)
            .astype(np.uint8)
            .reshape(217, 409)
        )


def classify(model: str, folder: str, out: str) -> None:
    import cv2

    svm, colours = NumpySvm(model), np.random.default_rng(0).integers(0, 255, (256, 3), np.uint8)
    Path(out).mkdir(exist_ok=True)
    for path in sorted(Path(folder).iterdir()):
        labels = svm(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
        np.save(f"{out}/{path.stem}.labels.npy", labels)
        cv2.imwrite(f"{out}/{path.stem}.map.png", colours[labels])
        Path(f"{out}/{path.stem}.json").write_text(
            json.dumps((np.bincount(labels.ravel()) / labels.size).tolist())
        )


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


def evaluate(kind: str, protocol: str) -> None:
    """The paper's estimators on the same folds. Its experiment A also tunes, by its double cross-validation."""
    from scipy.io import loadmat
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, StratifiedKFold, cross_val_predict
    from sklearn.svm import SVC

    from cortimap.training.datasets.slim_brain import _labels as labels_of

    tables = [loadmat(path) for path in sorted(CAPTURES.with_name("brain").rglob("*_dataset.mat"))]
    spectra, labels = (
        np.vstack([t["data"] for t in tables]),
        labels_of(np.vstack([t["label"] for t in tables]).ravel()),
    )
    patients = np.repeat(range(len(tables)), [len(table["data"]) for table in tables])
    model = SVC(kernel="linear", probability=True) if kind == "svm" else RandomForestClassifier()
    if protocol == "unseen-patient":
        cross_val_predict(model, spectra, labels, groups=patients, cv=LeaveOneGroupOut(), n_jobs=-1)
        return
    grid = {"C": [0.1, 1, 10, 100]} if kind == "svm" else {"max_depth": [None, 16, 12, 8]}
    random = np.random.default_rng(0)
    for training, test in StratifiedKFold(5, shuffle=True, random_state=0).split(spectra, labels):
        some = random.choice(training, 5000, replace=False)
        quick = SVC(kernel="linear") if kind == "svm" else model
        searches = [
            GridSearchCV(quick, grid, n_jobs=-1).fit(spectra[some[inner]], labels[some[inner]])
            for inner, _ in StratifiedKFold(5).split(some, labels[some])
        ]
        best = max(searches, key=lambda search: search.best_score_).best_params_
        model.set_params(**best, **({} if kind == "svm" else {"n_jobs": -1}))
        model.fit(spectra[training], labels[training]).predict_proba(spectra[test])


if __name__ == "__main__":
    {"classify": classify, "serve": serve, "evaluate": evaluate}[sys.argv[1]](*sys.argv[2:])
