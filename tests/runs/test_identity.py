"""Every field of a model, at any depth, is part of its identity, and comes back from storage."""

import json
from dataclasses import fields, is_dataclass, replace
from enum import Enum

import numpy as np
import pytest
from small_models import NAMES, model_of, with_made_up_fits

from softclock.config.analysis import Analysis
from softclock.model.calibrations import Calibration
from softclock.model.priors import Beta, Gamma
from softclock.model.specification import FossilError
from softclock.model.substitution import Substitution
from softclock.model.time_priors import EstimatedBirthDeath, Flat, SerialBirthDeath
from softclock.runs.identity import describe_model, fingerprint, restore_model
from softclock.sampling.settings import ChainSettings

PROTEIN = Substitution("empirical", 4, Gamma(1, 2), Gamma(3, 4), "LG", np.ones((20, 20)), np.ones(20))
PROCESS = SerialBirthDeath(2, 1, 0.5, psi=1)
MODELS = [
    *(model_of(clock=name) for name in NAMES),
    model_of(tip_ages=np.arange(6) / 100, braces=((8, 10),), time_prior=PROCESS, substitution=PROTEIN),
    model_of(time_prior=EstimatedBirthDeath(0.5, False, Gamma(1, 2), Beta(2, 3))),
    model_of(fossil_error=FossilError(1, 2), root_age=Calibration.of("U", 3)),
    with_made_up_fits(model_of(time_prior=Flat()), np.random.default_rng(1), 100),
]


def forced(whole, **changes):
    """Like `replace`, without the validation."""
    changed = object.__new__(type(whole))
    vars(changed).update({field.name: getattr(whole, field.name) for field in fields(whole)} | changes)
    return changed


def with_one_change(value):
    if is_dataclass(value):
        for field in fields(value):
            yield from (forced(value, **{field.name: other}) for other in with_one_change(getattr(value, field.name)))
    elif isinstance(value, tuple) and value:
        yield from ((other, *value[1:]) for other in with_one_change(value[0]))
    elif isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in with_one_change(value[key]))
    elif isinstance(value, Enum):
        yield next(other for other in type(value) if other != value)
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, str):
        yield value + "x"
    elif isinstance(value, int | float | np.ndarray):
        yield value + 1


def identity(model):
    return fingerprint(Analysis(model, ChainSettings(1)))


@pytest.mark.parametrize("model", MODELS)
def test_a_change_in_any_field_changes_the_fingerprint(model):
    found = [identity(model), *map(identity, with_one_change(model))]
    assert len(set(found)) == len(found) > 20


def test_clocks_and_priors_on_ages_differ_by_their_kind_alone():
    assert len(set(map(identity, [*MODELS, replace(MODELS[0], time_prior=Flat())]))) == len(MODELS) + 1


@pytest.mark.parametrize("model", MODELS)
def test_a_stored_model_comes_back(model):
    restored = restore_model(json.loads(json.dumps(describe_model(model))))
    assert (restored.clock, restored.time_prior, restored.calibrations) == (
        model.clock,
        model.time_prior,
        model.calibrations,
    )
    assert describe_model(restored) == describe_model(model)


def test_a_stored_model_can_name_only_our_types():
    with pytest.raises(KeyError):
        restore_model(describe_model(MODELS[0]) | {"clock": {"type": "open", "file": "x"}})
