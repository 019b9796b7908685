"""Error of the step-cost model on (GPU, model, TP) groups left out of the fit, with a predicted-against-measured plot.

`--write-profile` instead fits to all groups and rewrites the bundled profile.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA
from matplotlib.ticker import EngFormatter

from market_env.planning.calibration import MEASURES, fit, measured, predict_runs
from market_env.serving import constants
from scenarios.readers.measurements import read_runs
from scenarios.schema.serving import Profile

ROOT = Path(__file__).parent.parent
FITTED = ["aiconfigurator", "inferencemax", "llm_inference_bench", "trtllm_perf", "llm_pilot", "gpustack", "ml_energy"]
UNSEEN = ["dstack_rate_sweep", "dstack_prefill_decode", "llmservingsim_requests"]
FOLDS = 10
# What a source's recipes say and its table does not. InferenceMAX draws each length from 80% to 100% of the one stated.
KNOWN_SETTINGS = {"inferencemax": {"length_spread": 0.2}}
CREDIT = (
    "Fitted to measurements by NVIDIA (AIConfigurator, TensorRT-LLM), SemiAnalysis (InferenceMAX), "
    "Argonne National Laboratory (LLM-Inference-Bench), IBM Research (LLM-Pilot), the GPUStack authors and ML.ENERGY"
)
BLANK = Profile(factors={}, credit=CREDIT)


def compare(files, runs, profile):
    predicted, actual = predict_runs(runs, profile), measured(runs)
    return pd.concat(
        pd.DataFrame({"file": files, "measure": name, "predicted": predicted[:, i], "measured": actual[:, i]})
        for i, name in enumerate(MEASURES)
    ).dropna()


def held_out(files, runs):
    groups = sorted({(run.gpu, run.model, run.tp) for run in runs})
    folds = np.array([groups.index((run.gpu, run.model, run.tp)) % FOLDS for run in runs])
    for fold in range(FOLDS):
        profile = fit([run for run, own in zip(runs, folds) if own != fold], BLANK)
        yield compare(files[folds == fold], [run for run, own in zip(runs, folds) if own == fold], profile)


def plot(table):
    from market_env.plots.style import figure

    with figure(3, size=(11, 4.2)) as (picture, panels):
        for panel, measure in zip(panels, MEASURES):
            for colour, name in enumerate(FITTED):
                rows = table[(table.file == name) & (table.measure == measure)]
                panel.loglog(rows.measured, rows.predicted, ".", ms=3, label=name, color=f"C{colour}")
            for axis in (panel.xaxis, panel.yaxis):
                axis.set_major_formatter(EngFormatter(sep=""))
                axis.set_minor_formatter("")
            panel.axline((1, 1), (10, 10), color="grey", lw=0.8)
            low = table[table.file.isin(FITTED) & (table.measure == measure)].measured.min() / 2
            panel.set(xlabel=f"measured {measure}", ylabel="predicted", xlim=low, ylim=low)
        picture.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=7, markerscale=3)
        picture.suptitle("Serving model on groups left out of the fit")
        picture.savefig(ROOT / "docs" / "serving_accuracy.png")


def runs_of(name):
    runs = read_runs(DATA / f"serving/{name}.csv")[1]
    return [run.model_copy(update=KNOWN_SETTINGS.get(name, {})) for run in runs]


def main():
    by_file = {name: runs_of(name) for name in FITTED + UNSEEN}
    runs = [run for name in FITTED for run in by_file[name]]
    if "--write-profile" in sys.argv:
        path = Path(constants.__file__).with_name("profile.json")
        path.write_text(fit(runs, BLANK).model_dump_json(indent=1) + "\n")
        return
    files = np.array([name for name in FITTED for _ in by_file[name]])
    table = pd.concat([*held_out(files, runs), *(compare(name, by_file[name], None) for name in UNSEEN)])
    table["error_pct"] = 100 * (table.predicted / table.measured - 1).abs()
    errors = table.groupby(["file", "measure"], sort=False).error_pct
    print(errors.describe(percentiles=[0.5, 0.9])[["count", "50%", "90%"]].round(1).to_string())
    plot(table)


if __name__ == "__main__":
    main()
