"""The built-in models. Those with no file in weights/ are trained on first use."""

from pathlib import Path

import robustbench_lite as rbl

WEIGHTS = Path(__file__).parent / "weights"
THREE_OR_SEVEN = "mnist,digits=[3, 7]"


def _mnist(name: str, build: str, recipe: str, summary: str, dataset: str = "mnist") -> rbl.Model:
    weights = WEIGHTS / f"{name}.safetensors"
    return rbl.Model(
        name,
        f"{__name__}.{build}",
        summary,
        weights=weights if weights.exists() else None,
        recipe=f"{__name__}.{recipe}",
        dataset=dataset,
        self_contained=True,
    )


def _family(name: str, summary: str, library: str) -> rbl.Model:
    return rbl.Model(name, f"{__name__}.libraries:{name}", summary, family=True, needs=(library,))


@rbl.hookimpl
def register_plugins() -> list[rbl.Model]:
    return [
        _mnist("cnn", "convnet:cnn", "convnet_recipes:plain", "Two convolutions and two dense layers"),
        _mnist("cnn-adv", "convnet:cnn", "convnet_recipes:fgsm_training", "cnn, trained on FGSM examples at eps 0.25"),
        _mnist(
            "cnn-pgd", "convnet:narrow_cnn", "convnet_recipes:pgd_training", "A narrower cnn, trained by PGD at eps 0.3"
        ),
        _mnist(
            "distillation",
            "convnet:narrow_cnn",
            "convnet_recipes:distillation",
            "A narrower cnn, distilled at temperature 100",
        ),
        _mnist("rbf-500", "rbf:rbf_500", "rbf_recipes:from_clusters", "500 Gaussian units, placed by k-means"),
        _mnist("rbf-1000", "rbf:rbf_1000", "rbf_recipes:from_clusters", "1000 Gaussian units, placed by k-means"),
        _mnist("sgd-rbf-500", "rbf:rbf_500", "rbf_recipes:from_scratch", "500 Gaussian units, from a random start"),
        _mnist(
            "sgd-2l-rbf-500", "rbf:two_layer_rbf", "rbf_recipes:from_scratch", "Layers of 500 and 125 Gaussian units"
        ),
        _mnist(
            "rbfolutional", "rbf:rbfolutional", "rbf_recipes:from_patch_clusters", "A CNN whose first layer is Gaussian"
        ),
        _mnist("softmax", "linear:softmax", "linear:plain", "Softmax regression"),
        _mnist("logistic", "linear:Logistic", "linear:plain", "Logistic regression, 3 against 7", THREE_OR_SEVEN),
        _mnist(
            "logistic-adv",
            "linear:Logistic",
            "linear:worst_case",
            "logistic, trained on its worst case",
            THREE_OR_SEVEN,
        ),
        _mnist("maxout", "maxout:Maxout", "maxout_recipes:plain", "Two maxout layers of 240 units"),
        _mnist(
            "maxout-adv", "maxout:Maxout", "maxout_recipes:fgsm_true_labels", "maxout, trained on the mixed FGSM loss"
        ),
        _mnist(
            "maxout-adv-no-leak",
            "maxout:Maxout",
            "maxout_recipes:fgsm_own_labels",
            "maxout-adv, with FGSM on predicted labels",
        ),
        _mnist("maxout-noise", "maxout:Maxout", "maxout_recipes:sign_noise", "maxout, trained on random-sign noise"),
        _mnist("maxout-l1", "maxout:Maxout", "maxout_recipes:l1_decay", "maxout, with L1 decay on its first layer"),
        _mnist(
            "maxout-hidden",
            "maxout:Maxout",
            "maxout_recipes:hidden_fgsm",
            "maxout, trained with FGSM on a hidden layer",
        ),
        _mnist("maxout-ensemble", "maxout:twelve", "maxout_recipes:each_member", "Twelve maxout networks"),
        _mnist("mlp", "contractive:mlp", "contractive:plain", "Two hidden layers of 200 units"),
        _mnist("contractive", "contractive:mlp", "contractive:contractive", "mlp, as a deep contractive network"),
        _mnist("svm", "svm:SupportVectors", "svm:fit", "One RBF-kernel SVM for each digit"),
        _mnist("tree", "trees:Forest", "trees:fit_tree", "A decision tree"),
        _mnist("forest", "trees:Forest", "trees:fit_forest", "A random forest of 30 trees"),
        rbl.Model("ensemble", f"{__name__}.ensemble:ensemble", "The mean prediction of its `members`"),
        rbl.Model(
            "inception-v3", f"{__name__}.libraries:inception_v3", "InceptionV3 for ImageNet, pinned", needs=("timm",)
        ),
        _family("timm", "timm:NAME, pretrained, with its own preprocessing", "timm"),
        _family("torchvision", "torchvision:NAME, pretrained, with its own preprocessing", "torchvision"),
        _family("hf", "hf:REPOSITORY, a transformers classifier with its own preprocessing", "transformers"),
        _family("robustbench", "robustbench:NAME, from RobustBench's model zoo", "robustbench"),
    ]
