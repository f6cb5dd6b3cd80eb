"""Adding up one job's shards for one entry, as they arrive."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustbench_lite.run.plan import Job
from robustbench_lite.store.files import Arrays

FOOLING_CONFIDENCE = 0.99


class Tally:
    """Keeps each example's predictions, and only sums of the rest, so that memory stays small."""

    def __init__(self, job: Job, labels: NDArray[np.int64], classes: int) -> None:
        self._job, self._labels, self._plugin = job, labels, job.plugin
        kind = np.min_scalar_type(classes)
        self.clean, self.predictions = np.zeros(job.examples, kind), np.zeros((len(job.radii), job.examples), kind)
        self.flags: list[set[str]] = [set() for _ in job.radii]
        self.gallery: Arrays = {}
        self.error = ""
        self._sums: dict[int, dict[str, NDArray[np.float64]]] = {}
        self._spent = np.zeros((len(job.radii), 4))
        self._for_median: list[NDArray[Any]] = []

    def add(self, start: int, shard: Arrays) -> None:
        predictions = shard["prediction"]
        rows = slice(start, start + predictions.shape[1])
        labels, target = self._labels[rows], self._job.target
        self.clean[rows], self.predictions[:, rows] = shard["clean_prediction"], predictions
        wrong, correct = predictions != labels, shard["clean_prediction"] == labels
        reached = correct & (wrong if target is None else wrong & (predictions == target))
        everywhere = np.ones_like(wrong)
        means = {name: (shard[name], everywhere) for name in ("confidence", "label_confidence", "differing_channels")}
        # An attack that stops at the first error has not tried to push the label out of the top five.
        if not (self._plugin.search or self._plugin.minimal):
            means["top5"] = shard["top5"] & shard["clean_top5"], everywhere
        means["error_confidence"] = shard["confidence"], wrong
        means["distortion"] = shard["distortion"], reached
        means["destruction_rate"] = ~wrong, shard["victim_fooled"] & correct
        if target is not None:
            means["target_success"] = predictions == target, everywhere & (labels != target)
        if self._plugin.fooling:
            means = {"fooled": (shard["label_confidence"] >= FOOLING_CONFIDENCE, everywhere)}
            self._for_median.append(shard["label_confidence"])
        elif self._plugin.minimal:
            self._for_median.append(np.where(reached, shard["distance"], np.nan))
        self._sums[start] = {
            name: np.stack([(values * among).sum(1, np.float64), among.sum(1)])
            for name, (values, among) in means.items()
        }
        self._spent += shard["spent"]
        for flags, found in zip(self.flags, json.loads(shard["flags"].item()), strict=True):
            flags.update(found)
        self.gallery |= {name: values for name, values in shard.items() if name.startswith("gallery/")}

    def metrics(self, step: int) -> dict[str, float]:
        parts = [self._sums[start] for start in sorted(self._sums)]
        totals = {name: np.sum([part[name][:, step] for part in parts], 0) for name in parts[0]}
        found = {name: float(total / count) for name, (total, count) in totals.items() if count}
        values = np.concatenate([part[step] for part in self._for_median] or [[]])
        if len(values := values[~np.isnan(values)]):
            found["median_confidence" if self._plugin.fooling else "distance"] = float(np.median(values))
        if self._plugin.black_box and self._spent[:, 2].any():
            found["queries"] = float(self._spent[step, 2] / self._job.examples)
        return {name: round(value, 6) for name, value in found.items()}

    def cost(self, step: int) -> dict[str, Any]:
        forwards, backwards, _, seconds = self._spent[step].tolist()
        return {"forwards": int(forwards), "backwards": int(backwards), "seconds": round(seconds, 2)}
