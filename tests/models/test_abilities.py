"""Abilities are read from protocols, so a method added to a base class could change them unnoticed."""

import neuralcf

RELEASED = {
    "personalised history ratings export": "neumf gmf mlp mf ngcf lightgcn gcmc svdpp",
    "personalised history ratings context": "context-ncf",
    "personalised history context export": "blend",
    "personalised history export": "pinsage spectralcf hoprec convncf fism bpr ials eals",
    "personalised history": "cmn lrml ease graph-filter itemknn itemrank sasrec",
    "": "popular trending",
}


def test_each_model_has_the_abilities_that_were_released():
    expected = {name: abilities.split() for abilities, names in RELEASED.items() for name in names.split()}
    assert {model["name"]: model["abilities"] for model in neuralcf.info()["models"]} == expected
