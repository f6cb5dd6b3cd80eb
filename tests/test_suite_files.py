import contextlib
import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import robustbench_lite as rbl
from robustbench_lite.suite.document import Document
from robustbench_lite.suite.numbers import read_eps, read_number, write_number
from robustbench_lite.suite.reading import read_suite

SHIPPED = sorted((Path(__file__).parents[1] / "suites").glob("*.yaml"))
GOOD = """\
name: a
dataset: mnist
entries:
  - model: cnn
    defense: {name: round, interval: 1}
tests:
  - attack: pgd
    eps: 0.1
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("cnn", "cnnn", 4, "Did you mean 'cnn'"),
        ("round,", "rund,", 5, "Did you mean 'round'"),
        ("interval", "intervall", 5, "Did you mean 'interval'"),
        ("interval: 1", "interval: 0.3", 5, "1/3"),
        ("pgd", "pdg", 7, "Did you mean 'pgd'"),
        ("mnist", "mnsit", 2, "Did you mean 'mnist'"),
        ("entries", "entrys", 3, "Did you mean 'entries'"),
        ("eps: 0.1", "eps: 8", 8, "8/255"),
        ("eps: 0.1", "eps: 0.1\n    eps: 0.2", 9, "twice"),
        ("eps: 0.1", "eps: 0.1\n    stepz: 3", 9, "Did you mean 'steps'"),
        ("eps: 0.1", "eps: 0.1\n    knowledge: oblivous", 9, "Did you mean 'oblivious'"),
        ("eps: 0.1", "eps: [0.1", 9, "not valid YAML"),
        ("model: cnn", "model: nowhere.py:build", 4, "no file"),
    ],
)
def test_an_error_gives_the_file_the_line_and_the_cause(project, old, new, line, message):
    project.write("suite.yaml", GOOD.replace(old, new))
    output = project.rbl("check", "suite.yaml", code=2).output
    assert f"suite.yaml:{line}:" in output
    assert message in output


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + GOOD.encode(),
        GOOD.replace("\n", "\r\n\r\n").encode(),
        GOOD.encode("utf-16"),
        GOOD.replace("tests", "Tests").replace("0.1", "1e-1").encode(),
        GOOD.replace("0.1", "'1/10'").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    (tmp_path / "clean.yaml").write_text(GOOD)
    (tmp_path / "saved.yaml").write_bytes(content)
    assert read_suite(tmp_path / "saved.yaml").settings == read_suite(tmp_path / "clean.yaml").settings


@pytest.mark.parametrize(
    "text",
    [
        GOOD + "#" * 300_000,
        "a: " + "[" * 5000,
        "a: &a [*a]",
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        GOOD.replace("interval: 1", ", ".join(f"p{n}: [1, 2, 3, 4]" for n in range(20))),
    ],
    ids=["size", "nesting", "cycle", "aliases", "grid"],
)
def test_input_past_a_limit_is_refused(project, text):
    project.write("suite.yaml", text)
    assert "limit" in project.rbl("check", "suite.yaml", code=2).output


@given(st.floats(0, 1e6) | st.integers(0, 255).map(lambda top: top / 255))
def test_a_written_number_reads_back_exactly(value):
    assert read_number(write_number(value)) == value


@given(st.text("0123456789./eE-+ nainf", max_size=12))
def test_eps_is_a_valid_radius_or_an_input_error(text):
    with contextlib.suppress(rbl.InputError):
        assert 0 <= read_eps(text, "linf") <= 1


@given(st.integers(0, len(GOOD)), st.integers(0, 8), st.text("{}[]:,-&*!|>'\" \n\tax1", max_size=6))
def test_a_damaged_suite_is_read_whole_or_refused_with_its_name(tmp_path_factory, start, length, noise):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(GOOD[:start] + noise + GOOD[start + length :])
    try:
        suite = read_suite(path)
    except rbl.InputError as error:
        assert "damaged.yaml" in str(error)
    else:
        assert suite.rows and suite.columns


def test_yaml_has_no_surprises():
    assert Document(b"[1e-2, 010, no, 8/255]", "x").value == [0.01, 10, "no", 8 / 255]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_suites_are_valid_and_fit_the_json_schema(project, path):
    assert "valid" in project.rbl("check", path.stem).output
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads(project.rbl("schema").stdout))


@pytest.mark.parametrize(("old", "new"), [("entries", "entrys"), ("eps: 0.1", "eps: big"), ("eps: 0.1", "norm: l2")])
def test_the_json_schema_rejects_mistakes(project, old, new):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(GOOD.replace(old, new)), json.loads(project.rbl("schema").stdout))


def test_names_stay_as_typed_and_a_plugins_numbers_stay_numbers():
    text = "{dataset: {classes: [01, 02]}, label: 1.10, source: 1.10, model: {classes: 10, weights: [0.5], label: 3}}"
    assert Document(text.encode(), "suite").value == {
        "dataset": {"classes": ["01", "02"]},
        "label": "1.10",
        "source": "1.10",
        "model": {"classes": 10, "weights": [0.5], "label": 3},
    }
