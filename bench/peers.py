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
