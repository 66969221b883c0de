"""`cortimap evaluate` on unseen patients, as a capable person would write it with scikit-learn. It draws no report.

Arguments: the data's folder, svm or forest, and "nested" to hold out each training patient in turn as well, as cortimap
does to set a model's thresholds. It prints the mean accuracy. Every fit is one job for the same pool of threads.
"""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.io import loadmat
from threadpoolctl import threadpool_limits

_CLASSES = {101: 1, 200: 2, 301: 3, 302: 4, 320: 5}


def fitted_and_scored(kind: str, training: list[dict], test: dict) -> float:
    spectra, labels = (np.concatenate([table[key] for table in training]) for key in ("data", "label"))
    if kind == "forest":
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(random_state=0, n_jobs=-1).fit(spectra, labels)
        return float(forest.score(test["data"], test["label"]))
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsOneClassifier
    from sklearn.svm import LinearSVC

    mean = spectra.mean(axis=0)
    pairs = OneVsOneClassifier(LinearSVC(dual=False)).fit(spectra - mean, labels).estimators_
    seen, new = (
        np.column_stack([svm.decision_function(x - mean) for svm in pairs]) for x in (spectra, test["data"])
    )
    return float(
        LogisticRegression(C=0.01, solver="newton-cholesky").fit(seen, labels).score(new, test["label"])
    )


def main(folder: str, kind: str, nested: str = "") -> None:
    import sklearn.base  # noqa: F401  Before the threads would race to import it.

    tables = [loadmat(path) for path in sorted(Path(folder).glob("*_dataset.mat"))]
    for table in tables:
        table["label"] = np.array([_CLASSES[code] for code in table["label"].ravel().tolist()])
    held_out = [
        *permutations(range(len(tables)), 1),
        *(permutations(range(len(tables)), 2) if nested else ()),
    ]
    with threadpool_limits(1, user_api="blas"):
        scores = Parallel(-1, prefer="threads")(
            delayed(fitted_and_scored)(
                kind, [t for n, t in enumerate(tables) if n not in out], tables[out[-1]]
            )
            for out in held_out
        )
    print(np.mean(list(scores)[: len(tables)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
