"""The prior that the report sets beside a posterior."""

from dataclasses import replace

import numpy as np

from softclock.parallel import Executor
from softclock.runs.result import Result
from softclock.sampling.diagnostics import diagnose
from softclock.sampling.sample import sample_age_prior

ROUGH_ESS, EFFORTS = 100, (1, 4)


def with_prior(result: Result, executor: Executor) -> Result:
    """It needs no data, so it can be sampled afterwards wherever the model is known."""
    analysis, model = result.analysis, result.analysis.model
    if result.prior or not model.loci or not model.uses_data:
        return result
    for effort in EFFORTS:
        prior = sample_age_prior(model, analysis.chain.seed, executor, effort=effort)
        ess = np.nanmin(diagnose(prior.ages[:, :, np.array(list(model.calibrations)) - model.tree.root]).ess)
        if not ess < ROUGH_ESS:
            break
    else:
        notice = (
            f"The effective prior mixes slowly, and is drawn from as few as {ess:.0f} effective draws: its curves and "
            "flags are rough. The posterior is not affected. For a full one, run with --set usedata=0 --ess 1000."
        )
        analysis = replace(analysis, notices=(*analysis.notices, notice))
    return replace(result, analysis=analysis, prior=prior)
