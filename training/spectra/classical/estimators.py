"""The classical models of both papers, fitted with scikit-learn. Settings are chosen on held-out subjects."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import BernoulliNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from ....core.choices import SpectraKind
from ....models.engines.forest.graph import ensemble_node
from ....models.onnx_file import SPECTRUM, GraphWriter
from ...pixel_models import trees_of
from ..training_set import Stage, TrainingSet

T = TypeVar("T")

COMPONENTS = 30
_LEARNING_RATES = (1e-5, 1e-4, 1e-3, 1e-2)
_DEPTHS = range(1, 13)
_TREES = range(3, 101)
_TUNING_FOLDS = 3
_SGD_EPOCHS = 30


def fit_classical(kind: SpectraKind, dataset: TrainingSet, seed: int) -> Stage:
    """Return the fitted stage for one of the scikit-learn kinds."""
    dataset = dataset._replace(values=dataset.values.astype(np.float64))
    match kind:
        case SpectraKind.PCA_LDA:
            return fit_on_components(dataset, COMPONENTS, LinearDiscriminantAnalysis(), seed)
        case SpectraKind.PCA_SVM:
            return fit_on_components(dataset, COMPONENTS, SVC(decision_function_shape="ovo"), seed)
        case SpectraKind.LDA:
            model = LinearDiscriminantAnalysis().fit(dataset.values, dataset.targets)
            return Stage(lambda graph: _softmax(graph, SPECTRUM, model.decision_function, dataset.values), {})
        case SpectraKind.SVM | SpectraKind.LOGISTIC:
            return _sgd(dataset, seed, hinge=kind == SpectraKind.SVM)
        case SpectraKind.BAYES:
            return _naive_bayes(dataset, seed)
        case _:
            return _trees(dataset, seed, single=kind == SpectraKind.TREE)


def principal_components(values: np.ndarray, count: int, seed: int) -> Any:
    """Return a PCA of (spectra, points) with up to `count` components.

    It keeps at most half as many as there are spectra: few spectra span few directions, and the classes take
    some.
    """
    return PCA(max(min(count, len(values) // 2, values.shape[1]), 1), random_state=seed).fit(values)


def fit_on_components(dataset: TrainingSet, components: int, model: Any, seed: int) -> Stage:
    """Return the stage of PCA followed by `model`, a linear one or an RBF SVM, which is fitted in place."""
    pca = principal_components(dataset.values, components, seed)
    scores = pca.transform(dataset.values)
    model.fit(scores, dataset.targets)

    def write(graph: GraphWriter) -> str:
        reduced = _affine(graph, SPECTRUM, pca.transform, dataset.values.mean(axis=0))
        if isinstance(model, SVC):
            return _rbf_svm(graph, reduced, model, scores, dataset.targets)
        return _softmax(graph, reduced, model.decision_function, scores)

    return Stage(write, {"components": int(pca.n_components_)})


def _affine(graph: GraphWriter, source: str, function: Callable[..., np.ndarray], centre: np.ndarray) -> str:
    """Write a function that is known to be affine, by asking it. Centring first keeps float32's digits."""
    size = len(centre)
    steps = (np.eye(min(512, size + 1 - row), size, row - 1) for row in range(0, size + 1, 512))
    answers = np.vstack([function(centre + step) for step in steps])
    return graph.add("Gemm", graph.add("Sub", source, centre), answers[1:] - answers[0], answers[0])


def _softmax(graph: GraphWriter, source: str, scores: Callable[..., np.ndarray], seen: np.ndarray) -> str:
    def one_per_class(values: np.ndarray) -> np.ndarray:
        result = scores(values)
        return np.outer(result, (-0.5, 0.5)) if result.ndim == 1 else result

    return graph.add("Softmax", _affine(graph, source, one_per_class, seen.mean(axis=0)))


def _platt(scores: Callable[..., Any], seen: np.ndarray, targets: np.ndarray, weights: Any = None) -> Any:
    """Margins to log-odds."""

    def margins(values: np.ndarray) -> np.ndarray:
        return scores(values).reshape(len(values), -1)

    scaling = LogisticRegression(solver="newton-cholesky", class_weight=weights).fit(margins(seen), targets)
    return lambda values: scaling.decision_function(margins(values))


def _rbf_svm(graph: GraphWriter, source: str, svm: Any, seen: np.ndarray, targets: np.ndarray) -> str:
    """The margins are linear in the kernel's value at each support vector."""
    gamma, vectors = 1 / (seen.shape[1] * seen.var()), svm.support_vectors_
    lengths = graph.add("ReduceSumSquare", source, np.array([1]))
    products = graph.add("Gemm", source, 2 * gamma * vectors.T, -gamma * np.square(vectors).sum(axis=1))
    kernel_values = graph.add("Exp", graph.add("Sub", products, graph.add("Mul", lengths, np.array(gamma))))
    owners, pairs = np.repeat(np.arange(len(svm.classes_)), svm.n_support_), []
    for first, second in zip(*np.triu_indices(len(svm.classes_), 1), strict=True):  # libsvm's layout.
        pairs.append(
            (owners == first) * svm.dual_coef_[second - 1] + (owners == second) * svm.dual_coef_[first]
        )
    margins = graph.add("Gemm", kernel_values, np.transpose(pairs), svm.intercept_)
    seen = rbf_kernel(seen, vectors, gamma) @ np.transpose(pairs) + svm.intercept_
    return _softmax(graph, margins, _platt(np.asarray, seen, targets, svm.class_weight), seen)


def _best_setting(
    dataset: TrainingSet,
    seed: int,
    settings: Sequence[T],
    predict: Callable[[TrainingSet, np.ndarray], Sequence[np.ndarray]],
) -> T:
    """`predict(training, values)` gives the targets under each setting. Ties go to the earlier setting."""
    right = np.zeros(len(settings))
    for training, validation in dataset.folds(_TUNING_FOLDS, seed):
        right += np.sum(
            predict(dataset.subset(training), dataset.values[validation]) == dataset.targets[validation],
            axis=1,
        )
    return settings[int(right.argmax())]


def _sgd(dataset: TrainingSet, seed: int, *, hinge: bool) -> Stage:
    def fit(part: TrainingSet, rate: float) -> Any:
        model: Any = SGDClassifier(
            "hinge" if hinge else "log_loss", learning_rate="constant", random_state=seed
        )
        return model.set_params(eta0=rate, max_iter=_SGD_EPOCHS, tol=None).fit(part.values, part.targets)

    # Spectra share most of their shape, and descent would spend its steps on that.
    mean = dataset.values.mean(axis=0)
    spread = (dataset.values - mean).std() + 1e-12
    centred = dataset._replace(values=(dataset.values - mean) / spread)
    rate = _best_setting(
        centred,
        seed,
        _LEARNING_RATES,
        lambda part, values: [fit(part, r).predict(values) for r in _LEARNING_RATES],
    )
    scores = fit(centred, rate).decision_function
    scores = _platt(scores, centred.values, dataset.targets) if hinge else scores
    return Stage(
        lambda graph: _softmax(
            graph, SPECTRUM, lambda values: scores((values - mean) / spread), dataset.values
        ),
        {"learning_rate": rate},
    )


def _trees(dataset: TrainingSet, seed: int, *, single: bool) -> Stage:
    def grow(part: TrainingSet, size: int) -> list[Any]:
        if single:
            return [DecisionTreeClassifier(max_depth=size, random_state=seed).fit(part.values, part.targets)]
        return (
            RandomForestClassifier(size, random_state=seed, n_jobs=-1)
            .fit(part.values, part.targets)
            .estimators_
        )

    def predict(part: TrainingSet, values: np.ndarray) -> Any:
        """The largest model holds all the smaller ones."""
        members, values = grow(part, sizes[-1]), values.astype(np.float32)
        if not single:
            return np.cumsum([tree.predict_proba(values) for tree in members], axis=0)[sizes[0] - 1 :].argmax(
                2
            )
        paths = members[0].decision_path(values)
        ends = np.minimum(paths.indptr[:-1] + np.array(sizes)[:, None], paths.indptr[1:] - 1)
        return members[0].tree_.value[paths.indices[ends], 0].argmax(axis=2)

    def write(graph: GraphWriter) -> str:
        graph.nodes.append(ensemble_node(trees, SPECTRUM, votes := f"votes_{len(graph.nodes)}"))
        return votes

    sizes = _DEPTHS if single else _TREES
    size = _best_setting(dataset, seed, sizes, predict)
    trees = trees_of(grow(dataset, size))
    return Stage(write, {"depth" if single else "trees": size})


def gini_splits(dataset: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's best threshold, (points,), and the points' indices from the purest split to the least."""
    order, count = dataset.values.argsort(axis=0), len(dataset.values)
    values, below = np.take_along_axis(dataset.values, order, axis=0), np.arange(1, count)[:, None]
    purity = np.zeros((count - 1, values.shape[1]))
    for target in range(dataset.classes):
        running = np.cumsum(dataset.targets[order] == target, axis=0)
        purity += running[:-1] ** 2 / below + (running[-1] - running[:-1]) ** 2 / (count - below)
    purity[values[1:] == values[:-1]] = 0
    best, columns = purity.argmax(axis=0), np.arange(values.shape[1])
    return (values[best, columns] + values[best + 1, columns]) / 2, np.argsort(
        -purity.max(axis=0), kind="stable"
    )


def _naive_bayes(dataset: TrainingSet, seed: int) -> Stage:
    """As in the FTIR paper: on the best-splitting wavenumbers, each reduced to above or below."""
    counts = np.unique(np.geomspace(3, dataset.values.shape[1], 12).round().astype(int)).tolist()

    def fit(part: TrainingSet, sizes: Sequence[int]) -> list[tuple[np.ndarray, np.ndarray, Any]]:
        thresholds, ranking = gini_splits(part)
        above = part.values > thresholds
        chosen = (ranking[:size] for size in sizes)
        return [(c, thresholds[c], BernoulliNB().fit(above[:, c], part.targets)) for c in chosen]

    def write(graph: GraphWriter) -> str:
        above = graph.add("Greater", graph.add("Gather", SPECTRUM, chosen, axis=1), thresholds)
        seen = dataset.values[:, chosen] > thresholds
        joint = model.set_params(binarize=None).predict_joint_log_proba  # Affine, once it binarises no more.
        return _softmax(graph, graph.add("Cast", above, to=1), joint, seen)

    count = _best_setting(
        dataset, seed, counts, lambda part, x: [m.predict(x[:, c] > t) for c, t, m in fit(part, counts)]
    )
    ((chosen, thresholds, model),) = fit(dataset, [count])
    return Stage(write, {"wavenumbers": count})
