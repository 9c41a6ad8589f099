"""Under print = -1 nothing is sampled."""

import pytest


@pytest.mark.parametrize(
    ("label", "keys", "n_calibrations"),
    [
        ("[#1 B{.06,.08}]", {}, 2),
        ("#1", {"duplication": 1}, 1),
        ("'@.07'", {}, 1),
        ("'B(.5,.6)'", {}, 0),
        ("", {"calibrations": "left-behind.csv"}, 0),
        ("", {"RootAge": "G("}, 0),
        ("", {"nsample": "many", "rgene_gamma": "2", "clock": 4}, 1),
    ],
)
def test_what_matters_only_to_sampling_stops_no_summary(study, label, keys, n_calibrations):
    assert study.refusal(tree=study.labelled(label), **keys)
    assert len(study.load(print=-1, **keys).model.calibrations) == n_calibrations


def test_a_summary_still_needs_its_tree(study):
    assert "has 3 children" in study.refusal(tree="((Homo,Pan,Gorilla),(Pongo,Hylobates));", print=-1)
