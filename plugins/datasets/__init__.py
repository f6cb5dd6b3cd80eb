"""The built-in data sets."""

import robustbench_lite as rbl


@rbl.hookimpl
def register_plugins() -> list[rbl.Dataset]:
    return [
        rbl.Dataset("mnist", f"{__name__}.idx:mnist", "Handwritten digits; shipped", self_contained=True),
        rbl.Dataset("fashion-mnist", f"{__name__}.idx:fashion_mnist", "Fashion-MNIST, from its IDX files"),
        rbl.Dataset("cifar10", f"{__name__}.cifar:cifar10", "CIFAR-10, from torchvision's files or an .npz"),
        rbl.Dataset("cifar100", f"{__name__}.cifar:cifar100", "CIFAR-100, from torchvision's files or an .npz"),
        rbl.Dataset("imagenet", f"{__name__}.folder:imagenet", "Your copy of ImageNet's validation images"),
        rbl.Dataset("folder", f"{__name__}.folder:folder", "Images in class folders, or beside a file of labels"),
        rbl.Dataset("csv", f"{__name__}.folder:folder", "Images listed in a CSV file"),
        rbl.Dataset("npz", f"{__name__}.npz:npz", "Arrays of images and labels in an .npz file"),
    ]
