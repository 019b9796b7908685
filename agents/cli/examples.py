"""The example that ends each command's help."""

import click

EXAMPLES = {
    "run": "run open_market --seed 1 --seat tenant_0=pacing --out day",
    "replay": "replay day",
    "list": "list",
    "import": "import jobs.txt --gpus 96 --out cluster.yaml",
    "pack": "pack --nodes nodes.csv --pods pods.csv --policy fgd",
    "fit": "fit jobs.txt --out twin",
    "compare": "compare twin/scenario.yaml --out comparison",
    "capacity": "capacity twin/scenario.yaml --share 0.95 --within-hours 1",
    "train": "train baseline --learn tenant_0 --minutes 10 --out first",
    "export": "export checkpoint --out policy.safetensors",
    "tune": "tune pacing --seeds 20 --rounds 12",
    "evaluate": "evaluate forecaster --against pacing --seeds 0:200",
    "explain": "explain forecaster --against truthful --out why.html",
    "benchmark": "benchmark run_1/policy.safetensors run_2/policy.safetensors --name ppo --out ppo.json",
    "dataset": "dataset planner gpu-market/planner-v0",
    "new": "new mine.py",
    "check": "check mine.py",
    "tournament": "tournament mine.py pacing forecaster --out results",
    "exploit": "exploit baseline --mechanism uniform --seat tenant_0",
    "equilibrium": "equilibrium baseline --mechanism pay_as_bid",
    "task": "task buying_easy pacing --episodes 10",
    "serve": "serve --port 8000",
    "serving": "serving plan --model Llama-3-8B --requests trace.csv",
    "predict": "serving predict runs.csv",
    "calibrate": "serving calibrate result.json --gpu H100 --out profile.json",
    "measure": "serving measure --url http://127.0.0.1:8000/v1 --model Llama-3-8B --gpu H100",
    "plan": "serving plan --model config.json --requests trace.csv --ttft-ms 800 --price H100=2.7",
}


def add_examples(group: click.Group) -> None:
    """End the help of each command in a group with its example."""
    for name, command in group.commands.items():
        command.epilog = f"\b\nExample:\n  gpu-market {EXAMPLES[name]}"
        if isinstance(command, click.Group):
            add_examples(command)
