import torch
from rbl_median.defense import defend

from robustbench_lite.testing import check_defense


def test_it_conforms():
    check_defense(defend, size=3)


def test_it_removes_a_lone_bright_pixel():
    image = torch.zeros(1, 1, 5, 5)
    image[0, 0, 2, 2] = 1
    assert defend(torch.nn.Flatten())(image).max() == 0
