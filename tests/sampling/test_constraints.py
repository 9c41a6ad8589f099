"""Dated tips and braces together, from a control file."""

import pytest

import softclock
from softclock.reporting.methods import methods_paragraph


@pytest.mark.parametrize("sampler", ["metropolis", pytest.param("emcee", marks=pytest.mark.slow)])
def test_braced_nodes_share_an_age_above_all_their_tips(study, sampler):
    study.write("t.tree", "((a_1990,b_2000)#1,(c_1970,d_1995)#1);")
    study.write("t.ctl", "treefile = t.tree\nTipDate = 1 100\nduplication = 1\nRootAge = B(1,2)\nclock = 2\nseed = 1")
    result = softclock.run("t.ctl", sampler=sampler, rgene_gamma=(2, 10), ess=300)
    assert result.converged and "sampled_birth" in result.draws.columns
    assert (result.draws["t_n6"] == result.draws["t_n7"]).all() and result.draws["t_n6"].min() > 0.3
    assert all(words in methods_paragraph(result) for words in ("were dated", "cross-braced", "serial sampling"))
