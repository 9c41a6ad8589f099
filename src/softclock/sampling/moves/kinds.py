"""The kinds of move, and the records that describe one.

The chain's coordinates are the ages and the logarithms of all else. Each proposal changes the state in place by a
symmetric `step`, and returns its log Jacobian if it has one.
"""

from softclock.sampling.posterior.state import record

(
    SLIDE,  # one age, between its children and its parent
    STRETCH,  # many ages, each by its own weight
    JUMP,  # a stretch that is aimed at a calibration
    WARP,  # the ages of a clade within a slice of time
    SQUEEZE,  # a calibrated age, with all ages between it and the next calibrated ones
    KNOTS,  # the calibrated ages, each by its own weight, with all others between them
    RANKS,  # uncalibrated ages that lie close together, past a number of others
    SWAP,  # the ages of two calibrated nodes that are near each other in time
    TIME_PRIOR,  # parameters of the prior on ages
    QUANTILES,  # the same, with every age
    LINEAGE,  # a lineage effect, which its descendants' follow if they are entries too
    LENGTH,  # one branch of a locus tree
    RIDGE,  # branch lengths that the data cannot tell apart
    RATE,  # one piece, which its descendants follow where rates are inherited
    # The rest reach every branch of their loci.
    SCALE,  # mu or sigma2, as the move's weights say
    SPREAD,  # sigma2, with the rates that the data leave free
    EFFECTS,  # the lineage effects, with their variances, mu or sigma2, and no rate
    SUBSTITUTION,  # a substitution parameter
    MEAN,  # mu_bar or sigma2_bar alone
    TRAJECTORY,  # of Hamiltonian Monte Carlo. It is not part of a sweep, and its records hold its step and ramp
) = range(20)
# What the lineage effects do in a move on all loci: they follow, keep their white noise, or have it drawn afresh.
FOLLOWING, GIVEN_DATA, GIVEN_RATES, REDRAWN = range(4)
MOVE = record(
    # The weights are of the step: on log mu, on log sigma2, and on the hyperparameters' log unit of time.
    reals="step mu_weight sigma2_weight time_weight cut",
    # start, stop: its entries. index: the node, coordinate, parameter or prior over loci that it is about.
    # first_histogram, end_histogram: the calibrated nodes that a JUMP moves.
    # reach: in slots, of a SQUEEZE or of a SWAP's unit step; for RANKS, in ages.
    # It runs when the sweep's number plus its own index is a multiple of `period`, a power of 2.
    # key: names the move, so that its step outlasts a new schedule.
    integers="kind first_locus end_locus start stop index reach first_histogram end_histogram "
    "period repeats key effects",
    # with_means: mu_bar and sigma2_bar go along. non_centred: every rate follows mu, whatever the data say.
    # together: all branches below the first change alike, so each is held by its descendants' data too.
    # keeps_peak: both birth-death rates change, and the age at which their kernel peaks does not.
    flags="with_means non_centred together untuned keeps_peak",
)
# A node that a move concerns, parents first; for RIDGE, a coordinate.
# For TIME_PRIOR, QUANTILES, SPREAD and EFFECTS it is a hyperparameter.
ENTRY = record(reals="weight", integers="node clade_size")
