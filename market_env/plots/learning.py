"""A learning curve beside the scripts' scores."""

from collections.abc import Mapping, Sequence

from market_env.plots.style import Picture, figure, side_legend


def learning_curve(curve: Sequence[Mapping[str, float]], scripts: Mapping[str, Mapping[str, float]]) -> Picture:
    """Each learner's validation reward as it trained, against the scripts'."""
    with figure(rows=len(scripts), size=(9, 0.6 + 2.8 * len(scripts)), sharex=True) as (picture, panels):
        for panel, (seat, scores) in zip(panels, scripts.items()):
            panel.plot([point["decisions"] for point in curve], [point[seat] for point in curve], ".-", label="learner")
            for rank, name in enumerate(sorted(scores, key=lambda name: -scores[name])[:4]):
                panel.axhline(scores[name], color=f"C{rank + 1}", ls="--", lw=1, label=name)
            panel.set(title=f"{seat} on the validation seeds", ylabel="reward ($)")
            side_legend(panel)
        panels[-1].set_xlabel("decisions trained on")
        panels[-1].xaxis.set_major_formatter("{x:,.0f}")
    return picture
