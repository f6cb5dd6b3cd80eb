"""Checking a suite against the installed plugins, before any work."""

from robustbench_lite.contract.errors import InputError
from robustbench_lite.contract.plugins import Attack, Dataset, Defense, Model, Plugin
from robustbench_lite.registry import installed, plugin_named
from robustbench_lite.suite.reading import Suite


def check_names(suite: Suite) -> list[Plugin | None]:
    """The plugins that the suite uses, and None for each piece of the user's own code. Imports none of them."""
    registry = installed()
    with suite.at(("dataset",)):
        used: list[Plugin | None] = [registry.find(Dataset, suite.dataset.name)]
    for row in suite.rows:
        with suite.at(row.location, "model"):
            used.append(plugin_named(registry, Model, row.subject.model.name))
        for index, defense in enumerate(row.subject.defenses):
            with suite.at(row.location, "defense", index):
                used.append(plugin_named(registry, Defense, defense.name))
    for column in suite.columns:
        with suite.at(column.location, "attack"):
            used.append(attack := registry.find(Attack, column.attack.name))
            attack.check_goal(column.test.norm, column.target)
    return used


def check_parameters(suite: Suite) -> None:
    """Imports each plugin, and holds the suite's parameters against its signature."""
    from robustbench_lite.loading.attacks import load_attack
    from robustbench_lite.loading.datasets import dataset_reader
    from robustbench_lite.loading.models import builder, wrapper
    from robustbench_lite.loading.user_code import fresh_imports

    with suite.at(("dataset",)):
        dataset_reader(suite.dataset, suite.folder)
    for column in suite.columns:
        with suite.at(column.location, *([] if column.test.params else ["attack"])):
            load_attack(column.attack, suite.folder, column.test.norm, column.target)
    checked = set()
    for row in suite.rows:
        subject = row.subject
        parts = [(builder, subject.model, ("model",))]
        parts += [(wrapper, ref, ("defense", index)) for index, ref in enumerate(subject.defenses)]  # type: ignore[misc]
        with suite.at(row.location, "weights"):
            if subject.weights and not (subject.folder / subject.weights.partition("#")[0]).expanduser().exists():
                raise InputError(f"There is no weights file {subject.folder / subject.weights}.")
        for load, ref, place in parts:
            if (key := (load, str(ref), subject.folder)) not in checked:
                checked.add(key)
                with suite.at(row.location, *place), fresh_imports(subject.folder):
                    load(ref, subject.folder)
