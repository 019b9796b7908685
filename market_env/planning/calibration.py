"""Predicts benchmark runs, and fits the step-cost constants to measured ones."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from market_env.serving.backend import Replica
from market_env.serving.constants import STARTING, constants_for, groups
from market_env.serving.predict import Setup, engine_of, predict
from market_env.serving.request_level import RequestLevel, tpot_s
from market_env.views.roles import SettingsView
from scenarios.errors import InputError
from scenarios.hardware import GPUS
from scenarios.readers.measurements import Run
from scenarios.schema.serving import Hosting, Profile
from scenarios.traffic import Request

Floats = NDArray[np.float64]
MEASURES = ("ttft_ms", "tpot_ms", "output_tok_s")
WEIGHTS = np.array([0.4, 1.0, 1.0])  # TTFT is the noisiest
OUTLIER = 0.08  # log errors beyond this count less and less


def constants_of(run: Run, profile: Profile | None) -> dict[str, float]:
    """The step-cost constants for a run's GPU and engine."""
    return constants_for(profile, GPUS[run.gpu].family, engine_of(run))


def predict_runs(runs: Sequence[Run], profile: Profile | None = None) -> Floats:
    """A row of MEASURES for each run. Rows with `arrival_s` are the requests of one run, and are simulated."""
    predicted = np.empty((len(runs), 3))
    traces: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for row, run in enumerate(runs):
        if run.arrival_s is None:
            try:
                predicted[row] = predict(run, constants_of(run, profile))
            except InputError as error:
                raise InputError(f"run {row + 1}: {error}") from None
        else:
            traces[run.gpu, run.model, run.tp, run.engine].append(row)
    for rows in traces.values():
        predicted[rows] = _simulate([runs[row] for row in rows], profile)
    return predicted


def _simulate(runs: list[Run], profile: Profile | None) -> Floats:
    setup = Setup(max(runs, key=lambda run: run.input_tokens + run.output_tokens), constants_of(runs[0], profile))
    settings = SettingsView(
        batch_cap=setup.max_sequences,
        kv_budget_fraction=1.0,
        speculation_depth=setup.depth,
        quantization_tier="FP16",
        prefill_decode_split=False,
        priority_routing=False,
    )
    replica = Replica(setup.cost, settings, Hosting(max_batched_tokens=int(setup.chunk), timeout_s=1e9))
    replica.kv_tokens = max(setup.kv_tokens, setup.prompt + setup.output)
    requests = [Request(run.arrival_s or 0.0, int(run.input_tokens), int(run.output_tokens)) for run in runs]
    simulator = RequestLevel()
    simulator.arriving.extend(sorted(requests, key=lambda request: request.arrival_s))
    simulator.advance(replica, setup.replicas, 1.0, 1e13)
    served = {id(sequence.request): sequence for sequence in simulator.finished}
    tokens_per_s = sum(request.output_tokens for request in requests) / simulator.last_ended_s
    return np.array([
        (1e3 * (served[id(request)].first_token_s - request.arrival_s), 1e3 * tpot_s(served[id(request)]), tokens_per_s)
        for request in requests
    ])  # fmt: skip


def measured(runs: Sequence[Run]) -> Floats:
    """NaN where a run lacks a measure."""
    return np.array([[getattr(run, measure) for measure in MEASURES] for run in runs], dtype=float)


def _pull(group: str) -> float:
    """Of a group's log factors towards 0. Narrow groups have thin data, and are held closest."""
    if group == "all":
        return 0.1
    return 0.5 if "/" in group else 0.18


def fit(runs: Sequence[Run], start: Profile) -> Profile:
    """Robust least squares on log errors, over one factor for each constant in each group that the runs touch."""
    names = list(STARTING)
    memberships = [groups(GPUS[run.gpu].family, engine_of(run)) for run in runs]
    fitted = sorted({group for membership in memberships for group in membership})
    member = np.array([[group in membership for group in fitted] for membership in memberships], dtype=float)
    base = np.log([list(constants_of(run, start).values()) for run in runs])
    targets = np.log(measured(runs))
    known = np.isfinite(targets)
    pull = np.repeat([_pull(group) for group in fitted], len(names))

    def errors(log_constants: Floats) -> Floats:
        predicted = [predict(run, dict(zip(names, row))) for run, row in zip(runs, np.exp(log_constants).tolist())]
        error = (np.log(predicted) - targets) * WEIGHTS
        # Squared, this grows linearly for large errors.
        robust: Floats = np.sign(error) * OUTLIER * np.sqrt(2 * np.sqrt(1 + (error / OUTLIER) ** 2) - 2)
        return robust

    def per_run(flat: Floats) -> Floats:
        logs: Floats = base + member @ flat.reshape(len(fitted), len(names))
        return logs

    def residuals(flat: Floats) -> Floats:
        return np.concatenate([errors(per_run(flat))[known], pull * flat])

    def jacobian(flat: Floats) -> Floats:
        # A run depends on each constant through one sum, so one pass for each constant gives every slope.
        logs = per_run(flat)
        here = errors(logs)
        slopes = np.stack([(errors(logs + 1e-5 * unit) - here) / 1e-5 for unit in np.eye(len(names))], axis=-1)
        rows = (member[:, None, :, None] * slopes[:, :, None, :])[known].reshape(known.sum(), -1)
        return np.vstack([rows, np.diag(pull)])

    solution = least_squares(residuals, np.zeros(len(fitted) * len(names)), jacobian, ftol=1e-4, max_nfev=60).x
    factors = {group: dict(values) for group, values in start.factors.items()}
    for group, logs in zip(fitted, solution.reshape(len(fitted), len(names))):
        before = factors.get(group, {})
        factors[group] = {name: float(f"{before.get(name, 1.0) * np.exp(log):.4g}") for name, log in zip(names, logs)}
    return Profile(factors=factors, credit=start.credit)
