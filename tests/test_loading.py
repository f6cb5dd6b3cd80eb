import hashlib
import os

import numpy as np
import pytest
import torch
from linear import true_accuracy
from PIL import Image

import robustbench_lite as rbl
from robustbench_lite_plugins.models.hub import discard_if_corrupt

CHECKPOINTS = {
    "plain": lambda state: state,
    "DataParallel": lambda state: {f"module.{key}": value for key, value in state.items()},
    "compiled and nested": lambda state: {
        "epoch": 3,
        "net": {f"_orig_mod.{key}": value for key, value in state.items()},
    },
    "Lightning": lambda state: {"state_dict": {f"model.{key}": value for key, value in state.items()}},
}


@pytest.mark.parametrize("form", CHECKPOINTS)
def test_checkpoints_load(project, form):
    torch.save(CHECKPOINTS[form](project.model.state_dict()), "net.pt")
    assert torch.equal(rbl.load_model("net.py:build", "net.pt")(project.x), project.model(project.x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"1.weight": state["1.weight"]}, "Missing.*1.bias"),
        (lambda state: state | {"extra": torch.zeros(1)}, "Unexpected.*extra"),
        (lambda state: state | {"1.bias": torch.zeros(3)}, "size mismatch"),
        (lambda state: {"model": state, "ema": state}, "net.pt#model or net.pt#ema"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(project, change, message):
    torch.save(change(project.model.state_dict()), "net.pt")
    with pytest.raises(rbl.InputError, match=message):
        rbl.load_model("net.py:build", "net.pt")


def test_one_of_several_sets_of_weights_can_be_chosen(project):
    state = project.model.state_dict()
    torch.save({"model": {key: -value for key, value in state.items()}, "ema": state}, "net.pt")
    assert torch.equal(rbl.load_model("net.py:build", "net.pt#ema")[1].bias, state["1.bias"])


def test_pickled_code_never_runs(project):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("it-ran",)

    torch.save({"state_dict": MakesAFolder()}, "net.pt")
    with pytest.raises(rbl.InputError, match="never run"):
        rbl.load_model("net.py:build", "net.pt")
    assert not (project.folder / "it-ran").exists()


@pytest.mark.parametrize("shapes", [None, ({0: torch.export.Dim.DYNAMIC},)], ids=["fixed batch", "any batch"])
def test_exported_programs_give_the_same_figure(project, shapes):
    torch.export.save(torch.export.export(project.model, (project.x[:5],), dynamic_shapes=shapes), "net.pt2")
    project.evaluate("--model", "net.pt2")
    assert project.accuracies()["net.pt2"] == true_accuracy(project.model, project.x, project.y)


def test_code_may_name_types_that_it_imports_only_for_type_checking(project):
    project.write(
        "typed.py",
        """
        from typing import TYPE_CHECKING
        import net
        if TYPE_CHECKING:
            from numbers import Integral
            from torch import Tensor, nn

        def build(classes: Integral | None, share: float) -> nn.Module:
            assert share == 0.5
            return net.build(classes)
        """,
    )
    project.suite('{model: {name: "typed.py:build", classes: 10, share: 1/2}, weights: net.safetensors, label: typed}')
    project.evaluate()
    assert project.accuracies()["typed"] == true_accuracy(project.model, project.x, project.y)


def test_a_module_path_with_arguments_and_an_estimator(project):
    source = """
    from safetensors.numpy import load_file
    from sklearn.linear_model import LogisticRegression
    import numpy as np

    def build(*, classes: int):
        estimator, state = LogisticRegression(), load_file("net.safetensors")
        estimator.classes_ = np.arange(classes)
        estimator.coef_, estimator.intercept_ = state["1.weight"], state["1.bias"]
        return estimator
    """
    project.write("mine/classic.py", source)
    project.evaluate("--model", "mine.classic:build,classes=10,label=classic")
    assert project.accuracies()["classic"] == true_accuracy(project.model, project.x, project.y)


@pytest.mark.parametrize("library", ["timm", "torchvision", "hf"])
def test_library_models_use_their_own_preprocessing_once(project, library):
    pixels = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    picture = Image.fromarray(pixels)
    (project.folder / "images/7").mkdir(parents=True)
    picture.save("images/7/a.png")
    if library == "hf":
        transformers = pytest.importorskip("transformers")
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **sizes)).save_pretrained("vit")
        processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=[0.3, 0.4, 0.5])
        processor.save_pretrained("vit")
        model = rbl.load_model("hf:vit")
        expected = processor(picture, return_tensors="pt")["pixel_values"]
    elif library == "timm":
        timm = pytest.importorskip("timm")
        model = rbl.load_model("timm:resnet18.a1_in1k,pretrained=false")
        expected = timm.data.create_transform(**timm.data.resolve_model_data_config(model.model))(picture)[None]
    else:
        from torchvision.models import ResNet18_Weights

        model = rbl.load_model("torchvision:resnet18,pretrained=false")
        expected = ResNet18_Weights.DEFAULT.transforms()(picture)[None]
    model.model = torch.nn.Identity()
    images = rbl.load_dataset("folder,path=images").images(0, 1, model.view)
    torch.testing.assert_close(model(images), expected, atol=1e-5, rtol=0)
    with pytest.raises(rbl.InputError, match="twice"):
        rbl.evaluate(model, (images, [7]), eps=0.01, mean=0.5, std=0.5)


def test_a_corrupt_hub_file_is_caught_and_deleted(tmp_path):
    blob = tmp_path / hashlib.sha256(b"weights").hexdigest()
    blob.write_bytes(b"weights")
    (tmp_path / "model.safetensors").symlink_to(blob)
    discard_if_corrupt(tmp_path)
    blob.write_bytes(b"weighty")
    with pytest.raises(rbl.InputError, match="checksum"):
        discard_if_corrupt(tmp_path)
    assert not list(tmp_path.iterdir())
