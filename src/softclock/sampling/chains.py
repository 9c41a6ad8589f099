"""Several chains, taken round by round through tuning, burn-in and sampling."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from softclock.arrays import Floats
from softclock.likelihood.incremental import pack
from softclock.model.fossil_errors import Normaliser, fallible_nodes
from softclock.model.specification import Likelihood, Model
from softclock.parallel import Executor
from softclock.sampling import stopping
from softclock.sampling.adaptation.cost import likelihood_seconds
from softclock.sampling.adaptation.modes import find_modes, fit_mode, is_in_conflict, modes_of
from softclock.sampling.adaptation.residuals import Residuals
from softclock.sampling.adaptation.roles import carried
from softclock.sampling.adaptation.surrogate import cut_blocks, first_variances, revise_variances
from softclock.sampling.diagnostics import Diagnostics
from softclock.sampling.draws import Draws
from softclock.sampling.hamiltonian.metric import fit_metric
from softclock.sampling.hamiltonian.scope import always_pay, shortest_step, suits_trajectories
from softclock.sampling.iterations import Round
from softclock.sampling.progress import Progress, Stage
from softclock.sampling.sampler import Chain, RoundResult, Sampler, Task, advance
from softclock.sampling.settings import ChainSettings
from softclock.sampling.start import start
from softclock.sampling.target import Target
from softclock.sampling.tuning import Quadratics, fit_regression, revise_repeats, tuned_state, window_centre

FIRST_WINDOWS, MOST_WINDOWS, SETTLING = (30, 50, 80), 10, 40  # later windows double
TRAJECTORY_WINDOW = 24  # the first with trajectories. Its metric is from draws that have hardly mixed
EXPANDED_AFTER = 1  # until this window ends, the exact likelihood's surrogate is sampled without correction
SETTLED_SHARE, WORST_SHARE = 0.65, 0.85  # of a column's variance between batches when tuning ends: for 99%, and for all
SLOW_SHARE = 0.7  # the same for the worst column, from which Hamiltonian trajectories are tried
AMPLE_ITERATIONS = 500_000  # a control file that asks for more has no need of trajectories, which cost more each
STALE_MEAN, STALE_WORST = 0.15, 1.0  # squared distances of the surrogate's coordinates, in standard errors
WINDOW_DRAWS, TILT_DRAWS = 200, 128
BRIEF_ESS = 100  # up to which the Monte Carlo error hides that of a rougher tilt
FAR_FROM_END = 1.5
ROUND_SECONDS, BLOCK_ROUND = 0.25, 10


class Chains:
    """Call `advance` until `finished`. After any round, `progress` is enough to go on from."""

    def __init__(
        self,
        model: Model,
        settings: ChainSettings,
        executor: Executor,
        progress: Progress | None = None,
        corrected: bool = True,
    ) -> None:
        """Unless `corrected`, an exact likelihood is left to its surrogate."""
        self.target, self.settings, self.executor = Target(model), settings, executor
        self.exact = model.likelihood == Likelihood.EXACT
        self.corrected = self.exact and corrected
        self.exact_data = pack(model.loci, model.substitution) if self.corrected else None
        self.normaliser = Normaliser.of(model) if model.fossil_error else None
        self.tuned_columns = self.target.columns()
        self.columns = self.target.columns(settings.branch_rates)
        self.judged = np.flatnonzero([name in self.tuned_columns for name in self.columns])
        self.quadratics = self._quadratics(progress.expansion if progress else None)
        self.progress = progress or self._start()
        if self.progress.tilt is not None:
            self.quadratics = self._tilted(self.progress.tilt)
        self.sampler = self._sampler(self.progress, self.quadratics)
        self.diagnostics: Diagnostics | None = None
        self.worst_ess, self.reviewed_at = math.nan, 0
        if self.progress.stage == Stage.SAMPLING:
            self._adopt(self.progress)

    def _start(self) -> Progress:
        """Where the fossils and the clock conflict, either may win, so every other chain starts on the clock's side."""
        seed, chains = self.settings.seed, []
        for index, child in enumerate(np.random.SeedSequence(seed).spawn(max(self.settings.chains, 2))):
            rng = np.random.Generator(np.random.PCG64(child))
            position = start(self.target, self.quadratics.loci, rng, by_clock=index % 2 == 1)
            chains.append(Chain(position, dict(rng.bit_generator.state)))
        repeats, kept = np.ones(len(self.target.model.free_ages.groups)), tuple(chains[: self.settings.chains])
        return Progress(seed, kept, chains[0].position, repeats, modes=self._modes(chains, None), end=FIRST_WINDOWS[0])

    def _quadratics(self, expansion: Floats | None) -> Quadratics:
        return Quadratics.of(self.target, expansion, self.executor, self.corrected)

    def _tilted(self, tilt: Floats) -> Quadratics:
        loci = self.quadratics.loci
        parts = np.split(tilt, np.cumsum([len(each.slope) for each in loci[:-1]], dtype=int))
        return self.quadratics._replace(
            loci=[replace(each, slope=each.slope + part) for each, part in zip(loci, parts, strict=True)]
        )

    def _sampler(self, progress: Progress, quadratics: Quadratics) -> Sampler:
        return Sampler.tuned(
            self.target, quadratics, progress.centre, progress.regression, progress.repeats, progress.metric
        )

    @property
    def finished(self) -> bool:
        if self.progress.stage != Stage.SAMPLING:
            return False
        if self.settings.ess:
            return self.diagnostics is not None or self.gave_up
        return self.progress.iterations >= self.counted_iterations

    @property
    def counted_iterations(self) -> int:
        """Of each chain, after burn-in, that the control file asks for."""
        return self.settings.sampfreq * -(-self.settings.nsample // self.settings.chains)

    @property
    def gave_up(self) -> bool:
        ess, n_chains = self.settings.ess, self.settings.chains
        return bool(
            ess and self.diagnostics is None and self.progress.iterations >= stopping.iteration_limit(ess, n_chains)
        )

    def advance(self) -> None:
        progress, sampling = self.progress, self.progress.stage == Stage.SAMPLING
        if self.exact and not self.corrected and progress.stage == Stage.SETTLING and progress.tilt is None:
            self._tilt()
            return
        end = self.counted_iterations if sampling and not self.settings.ess else progress.end
        gain = 0.0 if sampling else 0.1 if progress.window else 0.4
        corrected = self.corrected and progress.window > EXPANDED_AFTER
        blocks = cut_blocks(self.sampler.moves, self._variances) if corrected else None
        seconds = self.sampler.sweep_seconds * self.sampler.passes
        seconds += 4 * likelihood_seconds(self.target.model) if corrected else 0
        length = min(end - progress.iterations, math.ceil(ROUND_SECONDS / seconds))
        if corrected and not sampling:
            length = min(length, max(BLOCK_ROUND, end // BLOCK_ROUND))
        plan = Round(progress.iterations, length, progress.thinning, gain)
        results = list(self._run(progress.chains, plan, blocks, self.columns if sampling else self.tuned_columns))
        self._adopt(self._merged(plan, results))

    def _tilt(self) -> None:
        """Give the surrogate the exact likelihood's mean gradient over the posterior, not its gradient at the mean."""
        thinning = 1 + int(self.progress.autocorrelation_time / 4)
        n_draws = TILT_DRAWS // 4 if (self.settings.ess or math.inf) <= BRIEF_ESS else TILT_DRAWS
        _, positions = self.further_positions([TILT_DRAWS // 4, n_draws], thinning)  # the surrogate may be new
        residuals = Residuals.at(self.target, self.quadratics.loci, positions, self.executor)
        tilt = residuals.gradients.mean(axis=0) if residuals.are_finite else np.zeros(residuals.gradients.shape[1])
        quadratics = self._tilted(tilt)
        level = float(residuals.values.mean()) if residuals.are_finite else 0.0
        progress = replace(self.progress, tilt=tilt, level=level)
        self.quadratics, self.sampler, self.progress = quadratics, self._sampler(progress, quadratics), progress

    def _carried(self, values: Floats | None, defaults: Floats) -> Floats:
        keys = self.progress.keys
        return defaults if keys is None or values is None else carried(keys, values, self.sampler.moves, defaults)

    @property
    def _variances(self) -> Floats:
        return self._carried(self.progress.variances, first_variances(self.sampler.moves))

    def _run(
        self, chains: Iterable[Chain], plan: Round, blocks: np.ndarray | None, columns: dict[str, int] | None
    ) -> Iterator[RoundResult]:
        steps = self._carried(self.progress.steps, self.sampler.moves["step"])
        modes = modes_of(self.target, self.progress.modes)
        tasks = [Task(chain, plan, steps, blocks, columns, modes) for chain in chains]
        return self.executor.map(advance, tasks, self.sampler, self.exact_data, self.normaliser)

    def _merged(self, plan: Round, results: list[RoundResult]) -> Progress:
        old = self.progress
        progress = replace(
            old,
            chains=tuple(result.chain for result in results),
            iterations=old.iterations + plan.length,
            draws=(*old.draws, np.stack([result.draws for result in results])) if plan.n_draws else old.draws,
        )
        if old.stage == Stage.SAMPLING:
            times_wrong = np.sum([result.times_wrong for result in results], axis=0, dtype=float)
            times_wrong += 0 if old.times_wrong is None else old.times_wrong
            return replace(progress, times_wrong=times_wrong, n_recorded=old.n_recorded + plan.n_draws * len(results))
        sums = np.mean([result.log_length_sums for result in results], axis=0)
        progress = replace(
            progress,
            keys=self.sampler.moves["key"].copy(),
            steps=np.exp(np.mean(np.log([result.steps for result in results]), axis=0)),
            log_length_sums=sums if old.log_length_sums is None else sums + old.log_length_sums,
        )
        if results[0].blocks is None:
            return progress
        blocks = results[0].blocks.copy()
        for count in ("tried", "accepted"):
            blocks[count] = sum(result.blocks[count] for result in results if result.blocks is not None)
        return replace(progress, variances=revise_variances(self._variances, blocks))

    def _adopt(self, progress: Progress) -> None:
        """End the window or stage if it is due. Nothing is assigned until all is ready: Ctrl-C may come any time."""
        if progress.iterations < progress.end:
            self.progress = progress
        elif progress.stage == Stage.TUNING:
            retuned = self._retuned(progress)
            expanded = retuned.expansion is not progress.expansion
            quadratics = self._quadratics(retuned.expansion) if expanded else self.quadratics
            self.quadratics, self.sampler, self.progress = quadratics, self._sampler(retuned, quadratics), retuned
        elif progress.stage == Stage.SETTLING:
            self.progress = self._first_sampling(progress)
        elif self.settings.ess:
            self._review(progress, self.settings.ess)
        else:
            self.progress = progress

    def _review(self, progress: Progress, ess: int) -> None:
        """A slow age may show only in more draws than the burn-in had. So while the end is far, effort still shifts."""
        (progress, worst_ess, found), sampler = stopping.review(progress, self.judged, ess), self.sampler
        if progress.end > FAR_FROM_END * progress.iterations and not self.corrected:
            shares = stopping.batch_shares(progress.values)
            progress = replace(progress, repeats=revise_repeats(self.target, progress.repeats, shares, 1.0))
            sampler = self._sampler(progress, self.quadratics)
        self.sampler, self.progress, self.worst_ess, self.diagnostics = sampler, progress, worst_ess, found
        self.reviewed_at = progress.iterations

    def _retuned(self, progress: Progress) -> Progress:
        assert progress.log_length_sums is not None
        values, window, burnin = progress.values, progress.window + 1, progress.burnin + progress.iterations
        log_lengths = progress.log_length_sums / progress.iterations
        positions = self.target.model.parameters.positions(values)
        centre = window_centre(self.target, positions, log_lengths)
        shares = stopping.batch_shares(values)
        settled = np.quantile(shares, 0.99) < SETTLED_SHARE and shares.max() < WORST_SHARE
        length = FIRST_WINDOWS[window] if window < len(FIRST_WINDOWS) else 2 * progress.iterations
        out_of_time = window >= MOST_WINDOWS or (not self.settings.ess and burnin + length > self.settings.burnin)
        expand = self.exact and progress.window in (EXPANDED_AFTER, EXPANDED_AFTER + 2)
        if self.exact and not self.corrected:  # the surrogate is then the target, so it must be of the right place
            in_time = progress.window >= EXPANDED_AFTER and (window <= len(FIRST_WINDOWS) or not out_of_time)
            expand = in_time and self._is_stale(centre)
            settled = settled and not expand
        modes = progress.modes
        if modes is None and (modes := self._modes(progress.chains, progress.expansion)) is not None and len(modes) > 1:
            settled = False
        kept, model = positions[:, values.shape[1] // 4 :], self.target.model
        slow = window == len(FIRST_WINDOWS) and not out_of_time and (shares.max() > SLOW_SHARE or always_pay(model))
        metric = self._metric(progress, centre, kept, slow)
        if (metric is None) != (progress.metric is None):
            length, settled = FIRST_WINDOWS[-1] if metric is None else TRAJECTORY_WINDOW, False
        settled = settled and progress.iterations > TRAJECTORY_WINDOW
        done = window >= len(FIRST_WINDOWS) and (settled or out_of_time)
        if done:
            length = max(SETTLING, 0 if self.settings.ess else self.settings.burnin - burnin)
        return replace(
            progress,
            centre=centre,
            expansion=centre if expand else progress.expansion,
            regression=fit_regression(self.target, kept),
            metric=metric,
            modes=modes,
            repeats=revise_repeats(self.target, progress.repeats, shares, 0.5) if window > 2 else progress.repeats,
            stage=Stage.SETTLING if done else Stage.TUNING,
            window=window,
            burnin=burnin,
            iterations=0,
            end=length,
            thinning=-(-length // WINDOW_DRAWS),
            autocorrelation_time=float(shares.max()) * progress.iterations / stopping.N_BATCHES,
            draws=(),
            log_length_sums=None,
        )

    def _metric(self, progress: Progress, centre: Floats, positions: Floats, slow: bool) -> Floats | None:
        """Trajectories begin if the other moves prove `slow`, and end if their steps have to be too short."""
        if progress.metric is None:
            ample = not self.settings.ess and self.counted_iterations * self.settings.chains > AMPLE_ITERATIONS
            wanted = slow and not ample and not self.corrected and suits_trajectories(self.target.model)
        else:
            assert progress.steps is not None
            wanted = progress.steps[-1] > shortest_step(self.target.model)
        if not wanted:
            return None
        state = tuned_state(self.target, self.quadratics.loci, centre)
        return fit_metric(self.target, state, centre, positions, progress.seed)

    def _modes(self, chains: Iterable[Chain], expansion: Floats | None) -> Floats | None:
        positions = [chain.position for chain in chains]
        if not any(is_in_conflict(self.target, position) for position in positions):
            return None
        quadratics = self._quadratics(None) if self.corrected and expansion is not None else self.quadratics
        found = find_modes(self.target, quadratics, self.normaliser, positions, self.settings.seed, self.executor)
        return np.array([fit_mode(self.target, each) for each in found])

    def _is_stale(self, centre: Floats) -> bool:
        """Whether the surrogate was made too far from there. At the maximum, a few branches can be far too short."""
        loci = zip(self.quadratics.loci, self.target.coordinates(centre), strict=True)
        squares = np.concatenate([each.near(point)[1] * np.log(point / each.centre) ** 2 for each, point in loci])
        return squares.mean() > STALE_MEAN or (self.progress.expansion is None and squares.max() > STALE_WORST)

    def _first_sampling(self, progress: Progress) -> Progress:
        ess = self.settings.ess
        thinning = max(int(progress.autocorrelation_time / 5), 1) if ess else self.settings.sampfreq
        return replace(
            progress,
            stage=Stage.SAMPLING,
            burnin=progress.burnin + progress.iterations,
            iterations=0,
            end=thinning * stopping.fewest_draws(ess, self.settings.chains) if ess else 0,
            thinning=thinning,
            draws=(),
            log_length_sums=None,
        )

    @property
    def draws(self) -> Draws:
        """What there is so far, once sampling has begun."""
        progress = self.progress
        discarded = (progress.iterations // progress.thinning - progress.n_draws) * progress.thinning
        return self.levelled(
            Draws(tuple(self.columns), progress.values, progress.thinning, progress.burnin + discarded)
        )

    def levelled(self, draws: Draws) -> Draws:
        """With the constant that the surrogate's lnL lacks."""
        if not self.progress.level:
            return draws
        return replace(draws, values=draws.values + self.progress.level * (np.array(draws.columns) == "lnL"))

    @property
    def fossil_errors(self) -> dict[int, float] | None:
        """Each calibration's posterior probability of being wrong."""
        model, progress = self.target.model, self.progress
        if not model.fossil_error or progress.times_wrong is None:
            return None
        shares = progress.times_wrong / progress.n_recorded
        return {node: float(shares[node - model.tree.root]) for node in fallible_nodes(model)}

    def further_positions(self, sizes: Iterable[int], thinning: int) -> Iterator[Floats]:
        """Batches of at least these sizes, from where the chains stand; the run itself does not move."""
        chains = self.progress.chains
        blocks = cut_blocks(self.sampler.moves, self._variances) if self.corrected else None
        for size in sizes:
            results = list(self._run(chains, Round(0, -(-size // len(chains)) * thinning, thinning, 0.0), blocks, None))
            chains = tuple(result.chain for result in results)
            yield np.concatenate([result.draws for result in results])

    def last_window(self, corrected: bool = True) -> Progress:
        """For chains on a similar target: these chains' places and tuning, with one window of tuning left."""
        old, metric = self.progress, None if corrected else self.progress.metric
        kept = {name: getattr(old, name) for name in ("regression", "keys", "steps", "modes")}
        window, end = len(FIRST_WINDOWS) - 1, FIRST_WINDOWS[-1] if metric is None else 2 * TRAJECTORY_WINDOW
        kept |= {"metric": metric, "window": window, "end": end}
        return Progress(old.seed, old.chains, old.centre, old.repeats, old.centre, **kept)

    def runs_from(self, positions: dict[int, Floats], n_draws: int, thinning: int) -> Iterator[Floats]:
        """Draws of a new chain from each position, with these chains' tuning. A position's number gives its seed."""
        assert not self.exact
        states = (dict(np.random.PCG64([self.settings.seed, number]).state) for number in positions)
        chains = map(Chain, positions.values(), states)
        results = self._run(chains, Round(0, n_draws * thinning, thinning, 0.0), None, self.tuned_columns)
        return (result.draws for result in results)
