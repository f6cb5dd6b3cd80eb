"""Pretrained models from other libraries, each with its own resize, crop, mean and std."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from torch import nn
from torchvision import models, transforms

import robustbench_lite as rbl

from .hub import fetch

INCEPTION_REVISION = "393d84cc85c467d8fbc0dc81a65c04e87a32572c"


def inception_v3() -> nn.Module:
    return timm("inception_v3.tv_in1k", revision=INCEPTION_REVISION)


def timm(name: str, *, revision: str | None = None, pretrained: bool = True, **arguments: Any) -> nn.Module:
    library = rbl.require("timm", "robustbench-lite[timm]")
    name = name.removeprefix("timm/")
    try:
        settings = library.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise rbl.InputError(f"timm has no model '{name}'. {rbl.nearest(name, library.list_pretrained())}") from error
    if pretrained and settings.hf_hub_id:
        arguments["pretrained_cfg_overlay"] = {"file": str(fetch(settings.hf_hub_id, revision) / "model.safetensors")}
    model = library.create_model(name, pretrained=pretrained, **arguments)
    data = library.data.resolve_model_data_config(model)
    *cropping, _to_tensor, _normalize = library.data.create_transform(**data).transforms
    crop = transforms.Compose(cropping)
    view = rbl.View(crop, tuple(data["input_size"][1:]), data["input_size"][0], str(sorted(data.items())))
    return rbl.Normalized(model, data["mean"], data["std"], view)


def torchvision(name: str, *, variant: str = "DEFAULT", pretrained: bool = True, **arguments: Any) -> nn.Module:
    if name.lower() not in (known := models.list_models(models)):
        raise rbl.InputError(f"torchvision has no classifier '{name}'. {rbl.nearest(name, known)}")
    try:
        weights = models.get_model_weights(name)[variant.upper()]
        model = models.get_model(name, weights=weights if pretrained else None, **arguments)
    except (KeyError, OSError) as error:
        raise rbl.InputError(f"Cannot get the {variant} weights of torchvision's '{name}': {error}") from error
    preset = weights.transforms()
    steps = [transforms.Resize(preset.resize_size, preset.interpolation), transforms.CenterCrop(preset.crop_size)]
    view = rbl.View(transforms.Compose(steps), (preset.crop_size[0],) * 2, 3, str(preset))
    return rbl.Normalized(model, preset.mean, preset.std, view)


def hf(name: str, *, revision: str | None = None) -> nn.Module:
    library = rbl.require("transformers", "robustbench-lite[hf]")
    library.logging.disable_progress_bar()
    folder = Path(name) if Path(name).is_dir() else fetch(name, revision)
    model, report = library.AutoModelForImageClassification.from_pretrained(folder, output_loading_info=True)
    if report["missing_keys"]:
        raise rbl.InputError(
            f"'{name}' is no trained classifier: it lacks {', '.join(sorted(report['missing_keys'])[:3])}."
        )
    processor = library.AutoImageProcessor.from_pretrained(folder)

    def crop(image: Image.Image) -> Image.Image:
        pixels = processor(image, do_rescale=False, do_normalize=False, return_tensors="pt")["pixel_values"][0]
        return Image.fromarray(pixels.float().round().clamp(0, 255).byte().permute(1, 2, 0).numpy())

    scale = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    width, height = crop(Image.new("RGB", (256, 256))).size
    view = rbl.View(crop, (height, width), 3, processor.to_json_string())
    return rbl.Normalized(model, (np.array(mean) / scale).tolist(), (np.array(std) / scale).tolist(), view)


def robustbench(
    name: str,
    *,
    dataset: Literal["cifar10", "cifar100", "imagenet"] = "cifar10",
    threat_model: Literal["Linf", "L2"] = "Linf",
) -> nn.Module:
    zoo = rbl.require("robustbench.utils", "robustbench")
    model = zoo.load_model(name, rbl.writable_folder("downloads"), dataset, threat_model)
    if dataset == "imagenet":
        data = rbl.require("robustbench.data", "robustbench")
        whole = data.get_preprocessing(zoo.BenchmarkDataset(dataset), zoo.ThreatModel(threat_model), name, None)
        model.view = rbl.View(transforms.Compose(whole.transforms[:-1]), channels=3, description=str(whole))
    return model
