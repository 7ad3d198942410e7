"""Write scikit-learn's scores on seeded data: python reference.py

synthetic() here and in reference_test.go give the same numbers.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Array = NDArray[np.float64]
TRAIN, TEST, CAUSES = 300, 1000, 6


def synthetic(features: int) -> tuple[Array, Array]:
    """Rectified, unevenly scaled mixtures of a few causes, and two noisy labels."""
    state = features

    def uniform(*shape: int) -> Array:
        nonlocal state
        out = np.empty(shape)
        for index in np.ndindex(shape):
            state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
            out[index] = (state >> 54) / 512 - 1
        return out

    rows = TRAIN + TEST
    mixing, causes = uniform(features, CAUSES), uniform(rows, CAUSES)
    x = np.maximum(causes @ mixing.T + 2 * uniform(rows, features), 0) * 4.0 ** (
        np.arange(features) % 7 - 3
    )
    return x, 10 + 5 * causes[:, :2] + uniform(rows, 2)


def ridge(x: Array, y: Array, k: int, penalty: float) -> list[float]:
    scores = []
    for labels in y.T:
        model = make_pipeline(
            SelectKBest(f_regression, k=k), StandardScaler(), Ridge(alpha=penalty)
        )
        scores.append(
            r2_score(
                labels[TRAIN:], model.fit(x[:TRAIN], labels[:TRAIN]).predict(x[TRAIN:])
            )
        )
    return scores


def logistic(x: Array, y: Array, k: int, penalty: float) -> list[float]:
    labels = y[:, 0] > 12
    regression = LogisticRegression(
        C=1 / penalty, class_weight="balanced", tol=1e-10, solver="newton-cholesky"
    )
    model = make_pipeline(SelectKBest(f_classif, k=k), StandardScaler(), regression)
    return [
        balanced_accuracy_score(
            labels[TRAIN:], model.fit(x[:TRAIN], labels[:TRAIN]).predict(x[TRAIN:])
        )
    ]


def case(
    kind: str,
    features: int,
    k: int,
    fit: Callable[[Array, Array, int, float], list[float]],
) -> dict[str, object]:
    """Scores at every penalty that loupe may choose."""
    x, y = synthetic(features)
    unit = (k or features) if fit is ridge else 1
    penalties = [unit * 10.0**rung for rung in range(-3, 6)]
    scores = [
        [round(float(s), 6) for s in fit(x, y, k or features, p)] for p in penalties
    ]
    return {
        "kind": kind,
        "features": features,
        "k": k,
        "penalties": penalties,
        "scores": scores,
    }


def classifier(features: int, k: int, cuts: list[int]) -> dict[str, object]:
    """Balanced accuracy, AUROC and bits, for the classes between some cuts of a label."""
    x, y = synthetic(features)
    labels = np.digitize(y[:, 0], cuts, right=True)
    truth, penalties = labels[TRAIN:], [10.0**rung for rung in range(-3, 6)]
    weights = 1 / np.bincount(truth)[truth]
    scores = []
    for penalty in penalties:
        regression = LogisticRegression(
            C=1 / penalty, class_weight="balanced", tol=1e-10, solver="newton-cg"
        )
        model = make_pipeline(
            SelectKBest(f_classif, k=k or features), StandardScaler(), regression
        )
        chances = model.fit(x[:TRAIN], labels[:TRAIN]).predict_proba(x[TRAIN:])
        ranked = chances if len(cuts) > 1 else chances[:, 1]
        loss = log_loss(truth, chances, sample_weight=weights) / np.log(2)
        measures = [
            balanced_accuracy_score(truth, chances.argmax(1)),
            roc_auc_score(truth, ranked, multi_class="ovr"),
            np.log2(len(cuts) + 1) - loss,
        ]
        scores.append([round(float(m), 6) for m in measures])
    return {
        "features": features,
        "k": k,
        "cuts": cuts,
        "penalties": penalties,
        "scores": scores,
    }


def main() -> None:
    x, y = synthetic(24)
    reference = {
        "cases": [
            case("full", 700, 0, ridge),
            case("full", 130, 0, ridge),
            case("sparse", 700, 20, ridge),
            case("sparse", 700, 400, ridge),
            case("conv", 32, 0, logistic),
            case("conv", 32, 4, logistic),
            case("logistic", 130, 0, logistic),
        ],
        "classifiers": [
            classifier(32, 0, [12]),
            classifier(32, 0, [7, 9, 11, 14]),
            classifier(130, 0, [8, 12]),
            classifier(700, 12, [8, 12]),
        ],
        "f_regression": f_regression(x, y[:, 0])[0].round(4).tolist(),
        "f_classif": f_classif(x, y[:, 0] > 12)[0].round(4).tolist(),
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    main()
