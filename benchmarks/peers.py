"""Other libraries' attacks, each as a function (model, x, y) -> images, in batches that suit them."""

import foolbox as fb
import torch
import torchattacks as ta
from art.attacks import evasion
from art.estimators.classification import PyTorchClassifier
from pyautoattack import AutoAttack


def batch_size(x):
    return 250 if x.shape[-1] <= 32 else 8


def in_batches(attack, x, y):
    return torch.cat([attack(*part) for part in zip(x.split(batch_size(x)), y.split(batch_size(x)), strict=True)])


def foolbox(name, eps, target=None, **settings):
    def run(model, x, y):
        wrapped, attack = fb.PyTorchModel(model, (0, 1)), getattr(fb.attacks, name)(**settings)

        def one(x, y):
            goal = (
                fb.Misclassification(y) if target is None else fb.TargetedMisclassification(torch.full_like(y, target))
            )
            # run() spares the pass with which Foolbox checks its own success.
            return attack.run(wrapped, x, goal, **({} if eps is None else {"epsilon": eps}))

        return in_batches(one, x, y)

    return run


def torchattacks(name, prepare=None, **settings):
    def run(model, x, y):
        attack = getattr(ta, name)(model, **settings)
        if prepare:
            prepare(attack)
        return in_batches(attack, x, y).detach()

    return run


def art_classifier(model, x):
    classes = model(x[:1]).shape[1]
    return PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), x.shape[1:], classes, clip_values=(0, 1))


def art(name, target=None, **settings):
    def run(model, x, y):
        attack = getattr(evasion, name)(art_classifier(model, x), batch_size=batch_size(x), **settings)
        labels = torch.nn.functional.one_hot(
            y if target is None else torch.full_like(y, target), attack.estimator.nb_classes
        )
        return torch.from_numpy(attack.generate(x.numpy(), labels.numpy()))

    return run


def autoattack(part, eps, queries=5000):
    def run(model, x, y):
        attack = AutoAttack(model, eps=eps, seed=0, version="custom", attacks=[part])
        attack.apgd.n_restarts, attack.square.n_queries = 1, queries
        return attack.run_standard_evaluation(x, y, batch_size=batch_size(x))[0]

    return run


def fgsm(eps):
    return {
        "Foolbox": foolbox("FGSM", eps),
        "torchattacks": torchattacks("FGSM", eps=eps),
        "ART": art("FastGradientMethod", eps=eps),
    }


def pgd(eps, steps):
    size = 2.5 * eps / steps
    return {
        "Foolbox": foolbox("LinfPGD", eps, abs_stepsize=size, steps=steps),
        "torchattacks": torchattacks("PGD", eps=eps, alpha=size, steps=steps),
        "ART": art(
            "ProjectedGradientDescent", eps=eps, eps_step=size, max_iter=steps, num_random_init=1, verbose=False
        ),
    }
