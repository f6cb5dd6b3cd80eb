import hashlib
import io
import pickle
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat

import robustbench_lite as rbl
from robustbench_lite_plugins.datasets import image_files
from robustbench_lite_plugins.datasets.class_names import imagenet_wnids
from robustbench_lite_plugins.datasets.download import download

pytestmark = pytest.mark.usefixtures("project")


def put(*names, size=(8, 8)):
    for name in names:
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (200, 100, 50)).save(path)


def labels(name="folder", **settings):
    examples = rbl.load_dataset({"name": name, "path": "data", **settings})
    return {Path(examples.name(index)).stem: int(label) for index, label in enumerate(examples.labels)}


def test_numbered_folders_are_numbers_and_stray_files_are_ignored():
    put("0/a.png", "1/b.JPG", "10/c.jpeg", "2/d.png", ".ipynb_checkpoints/e.png", "2/._d.png", "__MACOSX/f.png")
    Path("data/2/Thumbs.db").write_text("x")
    assert labels() == {"a": 0, "b": 1, "c": 10, "d": 2}


def test_a_subset_of_imagenet_keeps_its_indices():
    put("n01443537/goldfish.png", "n15075141/tissue.png")
    assert labels() == labels("imagenet") == {"goldfish": 1, "tissue": 999}
    assert labels(classes="sorted") == {"goldfish": 0, "tissue": 1}


def test_the_shipped_class_order_is_imagenets(shared):
    assert imagenet_wnids() == [
        line.split()[0] for line in (shared / "data/imagenet-synsets.txt").read_text().splitlines()
    ]


def test_named_folders_must_cover_the_models_classes(project):
    put("cat/a.png", "dog/b.png")
    project.write("suite.yaml", Path("suite.yaml").read_text().replace("npz, path: data.npz", "folder, path: data"))
    assert "10 outputs, but the data has 2 classes" in project.evaluate(code=2).output
    assert labels(classes=["ant", "Dog", "cat"]) == {"a": 2, "b": 1}


def test_a_limit_on_sorted_folders_samples_every_class():
    put(*(f"{label}/{number}.png" for label in range(5) for number in range(4)))
    assert sorted(rbl.load_dataset("folder,path=data").labels[:5]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "file,label\nimages/a.png,3\nimages/b.png,1\n"),
        ("labels.csv", "\ufeffLabel;File Name;note\r\n\r\n3;images\\a.png;x, y\r\n;;\r\n1.0; b.PNG;\r\n"),
        ("labels.csv", 'My export\n\n"ImageId"\t"TrueLabel"\t"target"\na\t3\t9\nb\t1\t9\n'),
        ("labels.csv", "file,label\na.png,3.000000000000000000e+00\nb.png,1E0\n"),
        ("val.txt", "a.png 3\nb.png  1\n"),
        ("LOC_val_solution.csv", "ImageId,PredictionString\na,n01491361 1 2 3 4\nb,n01443537 1 2 3 4\n"),
    ],
)
def test_label_files_as_people_save_them(name, text):
    put("images/a.png", "images/b.png")
    Path("data", name).write_bytes(text.encode())
    assert labels() == {"a": 3, "b": 1}


@pytest.mark.parametrize(
    ("row", "message"),
    [("c.png,1", ":3: there is no image"), ("b.png,", ":3: this row"), ("a.png,2", "both"), ("b.png,-1", "index")],
)
def test_a_bad_row_is_named(row, message):
    put("a.png", "b.png")
    Path("data/labels.csv").write_text(f"file,label\na.png,1\n{row}\n")
    with pytest.raises(rbl.InputError, match=message):
        labels()


def test_the_development_kits_numbers_are_translated_or_refused():
    put("ILSVRC2012_val_00000002.JPEG")
    Path("data/ILSVRC2012_validation_ground_truth.txt").write_text("1\n2\n")
    with pytest.raises(rbl.InputError, match=r"meta\.mat"):
        labels("imagenet")
    synsets = np.array([(1, "n02119789"), (2, "n02100735")], [("ILSVRC2012_ID", "O"), ("WNID", "O")])
    savemat("data/meta.mat", {"synsets": synsets})
    assert labels("imagenet") == {"ILSVRC2012_val_00000002": 212}


def test_imagenet_without_data_says_what_to_supply(project):
    assert "--data PATH" in project.rbl("evaluate", "imagenet-rounding", "--workers", 0, code=2).output


def test_odd_images_read_as_a_person_sees_them():
    upright = Image.new("RGB", (8, 8), "white")
    upright.paste("black", (0, 0, 8, 4))
    (exif := Image.Exif())[0x0112] = 6
    Path("data/0").mkdir(parents=True)
    for mode, suffix in (("L", "png"), ("P", "png"), ("RGBA", "png"), ("CMYK", "tiff"), ("1", "png")):
        upright.convert(mode).save(f"data/0/{mode}.{suffix}")
    upright.rotate(90).save("data/0/turned.png", exif=exif)
    Image.fromarray(np.asarray(upright.convert("L")).astype(np.uint16) * 257).save("data/0/deep.png")
    (clear := Image.new("RGBA", (8, 8), (0, 0, 0, 0))).paste("black", (0, 0, 8, 4))
    clear.save("data/0/clear.png")
    images = rbl.load_dataset("folder,path=data").images(0, 8, rbl.View())
    assert torch.equal(images, (torch.arange(8) >= 4).float().view(8, 1).expand(8, 3, 8, 8))


@pytest.mark.parametrize("fault", ["cut off", "other size", "too large"])
def test_a_bad_image_is_named(fault, monkeypatch):
    put("0/a.png")
    put("0/bad.png", size=(9, 9))
    if fault == "cut off":
        Path("data/0/bad.png").write_bytes(Path("data/0/a.png").read_bytes()[:50])
    monkeypatch.setattr(image_files, "MAX_PIXELS", 64 if fault == "too large" else 100)
    with pytest.raises(rbl.InputError, match=r"bad\.png"):
        rbl.load_dataset("folder,path=data").images(0, 2, rbl.View())


@pytest.mark.parametrize(
    ("name", "file", "key"),
    [("cifar10", "cifar-10-batches-py/test_batch", "labels"), ("cifar100", "cifar-100-python/test", "fine_labels")],
)
def test_torchvisions_cifar_files(name, file, key):
    pixels, path = np.random.default_rng(0).integers(0, 256, (3, 3072), np.uint8), Path("data", file)
    path.parent.mkdir(parents=True)
    path.write_bytes(pickle.dumps({"data": pixels, key: [4, 2, 4]}, protocol=2))
    examples = rbl.load_dataset(f"{name},path=data")
    assert examples.labels.tolist() == [4, 2, 4]
    assert torch.equal(examples.images(0, 3, rbl.View()).flatten(1), torch.from_numpy(pixels) / 255)
    path.write_bytes(pickle.dumps({"data": print}))
    with pytest.raises(rbl.InputError, match="never run"):
        rbl.load_dataset(f"{name},path=data")


def test_a_cut_off_download_is_caught_and_never_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.add("net.py")
    whole = buffer.getvalue()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fetch = partial(download, f"http://127.0.0.1:{server.server_port}/a.tar.gz", hashlib.sha256(whole).hexdigest())
        Path("a.tar.gz").write_bytes(whole[:-9])
        with pytest.raises(rbl.InputError, match="hash"):
            fetch()
        assert not [file for file in rbl.writable_folder("downloads").iterdir() if file.suffix != ".lock"]
        Path("a.tar.gz").write_bytes(whole)
        assert (fetch() / "net.py").read_text() == Path("net.py").read_text()
        server.shutdown()
