"""`fit --slurm`, on small sites whose starts are worked by hand from Slurm's manual."""

from datetime import datetime, timedelta

import pytest

import agents
from agents.cluster_study.twin.twin import checked
from scenarios import InputError, load
from scenarios.from_data import write_log_scenario
from scenarios.readers.slurm_site.reading import read_slurm_site

HEADER = "JobID|Account|User|State|Submit|Start|End|AllocTRES|Partition|QOS|Timelimit"
ENFORCED = "AccountingStorageEnforce=limits\n"
ONE_NODE = "NodeName=n1 CPUs=32 Gres=gpu:8\n"
FAIR = "PriorityType=priority/multifactor\nPriorityWeightFairshare=9000\n"


def job(submit_h, start_h, hours=2, gpus=8, who="lab/ann", tres="cpu=2", partition="", qos="normal"):
    times = [(datetime(2024, 2, 1) + timedelta(hours=at)).isoformat() for at in (submit_h, start_h, start_h + hours)]
    return [*who.split("/"), "COMPLETED", *times, f"{tres},gres/gpu={gpus},node=1", partition, qos, f"{hours:02}:00:00"]


def typed(submit_h, start_h, kind, gpus):
    return job(submit_h, start_h, gpus=gpus, tres=f"cpu=2,gres/gpu:{kind}={gpus}")


def contest(first_wins, **first):
    """Two jobs wait for a full node. `first` changes the one that came first."""
    return [job(0, 0), job(0.5, 2 if first_wins else 4, **first), job(1, 4 if first_wins else 2)]


def used_unevenly(ann_is_next, partition=""):
    """Ann uses more CPUs and Bo more GPUs. Then both want the node."""
    ann, bo = {"who": "a/ann", "partition": partition}, {"who": "b/bo", "partition": partition}
    used = [job(0, 0, gpus=2, tres="cpu=28,mem=1G", **ann), job(0, 0, gpus=6, tres="cpu=4,mem=1G", **bo)]
    return [*used, job(0.5, 2 if ann_is_next else 4, **ann), job(0.5, 4 if ann_is_next else 2, **bo)]


SITES = {
    "continued lines": ({"slurm.conf": "NodeName=a1,\\\nb[1-2] \\\n  Gres=gpu:8\n"}, [*[job(0, 0)] * 3, job(0, 2)]),
    "an include by its path on the site": (
        {"slurm.conf": "INCLUDE /etc/slurm/gpus.conf", "gpus.conf": "NodeName=n[1-2] Gres=gpu:8(S:0-1)"},
        [job(0, 0), job(0, 0), job(0, 2)],
    ),
    "nodes that are not there": (
        {"slurm.conf": "NodeName=n[1-2] Gres=gpu:8\nNodeName=n3 Gres=gpu:8 State=future\nDownNodes=n2"},
        [job(0, 0), job(0, 2)],
    ),
    "each type is its own": (
        {"slurm.conf": "NodeName=n1 Gres=gpu:titan:2,gpu:h100:4"},
        [typed(0, 0, "titan", 2), typed(0, 2, "titan", 2), typed(0, 0, "h100", 4)],
    ),
    "slices": (
        {"slurm.conf": "NodeName=n1 Gres=gpu:3g.40gb:2"},
        [typed(0, 0, "3g.40gb", 1), typed(0, 0, "3g.40gb", 1), typed(0, 2, "3g.40gb", 1)],
    ),
    "a full partition holds up no other": (
        {
            "slurm.conf": "SchedulerType=sched/builtin\nNodeName=n[1-2] Gres=gpu:8\nNodeSet=set Nodes=n2\n"
            "PartitionName=a Nodes=n1 Default=YES\nPartitionName=b Nodes=set"
        },
        [job(0, 0), job(0.5, 2, partition="a"), job(1, 1, partition="b")],
    ),
    "tiers": (
        {
            "slurm.conf": ONE_NODE
            + "PartitionName=DEFAULT Nodes=ALL\nPartitionName=low\nPartitionName=top PriorityTier=5 Default=YES"
        },
        contest(False, partition="low"),
    ),
    "use is CPUs": ({"slurm.conf": FAIR + ONE_NODE}, used_unevenly(False)),
    "or else billing": (
        {"slurm.conf": FAIR + ONE_NODE + 'PartitionName=p Nodes=n1 TRESBillingWeights="CPU=1,Mem=0.25G,GRES/gpu=16"'},
        used_unevenly(True, "p"),
    ),
    "large first": ({"slurm.conf": ONE_NODE + "PriorityWeightJobSize=999"}, contest(False, tres="cpu=1")),
    "small first": (
        {"slurm.conf": ONE_NODE + "PriorityWeightJobSize=999\nPriorityFavorSmall=YES"},
        contest(False, tres="cpu=9"),
    ),
    "more GPUs first": ({"slurm.conf": ONE_NODE + "PriorityWeightTRES=GRES/gpu=999"}, contest(False, gpus=5)),
    "the second in the queue has a reservation too": (
        {"slurm.conf": ONE_NODE},
        [job(0, 0, gpus=6), job(0.1, 2, gpus=6), job(0.2, 4), job(0.3, 6, hours=9, gpus=2)],
    ),
    "unless it is past the window": (
        {"slurm.conf": ONE_NODE + "SchedulerParameters=bf_window=180"},
        [job(0, 0, hours=4, gpus=6), job(0.1, 4, gpus=6), job(0.2, 9.3), job(0.3, 0.3, hours=9, gpus=2)],
    ),
    "an account's MaxJobs holds for each user": (
        {"slurm.conf": ENFORCED + ONE_NODE, "associations.txt": "Account|User|ParentName|MaxJobs\nlab||root|1\n"},
        [job(0, 0, gpus=1), job(0, 2, gpus=1), job(0, 0, gpus=1, who="lab/bo")],
    ),
    "GrpJobs, of this cluster": (
        {
            "slurm.conf": ENFORCED + ONE_NODE + "ClusterName=here",
            "associations.txt": "Cluster|Account|User|GrpJobs\nthere|lab||9\nhere|lab||1\n",
        },
        [job(0, 0, gpus=1), job(0, 2, gpus=1, who="lab/bo")],
    ),
    "a QOS's limit replaces the association's": (
        {
            "slurm.conf": ENFORCED + ONE_NODE,
            "associations.txt": "Account|User|GrpTRES\nlab||gres/gpu=2\n",
            "qos.txt": "Name|GrpTRES\nnormal|\nwide|gres/gpu=6\n",
        },
        [*(job(0, start_h, gpus=3, qos="wide") for start_h in (0, 0, 2)), job(0, 4, gpus=1)],
    ),
    "a partition's QOS comes first": (
        {
            "slurm.conf": ENFORCED + ONE_NODE + "PartitionName=p Nodes=n1 QOS=part Default=YES",
            "qos.txt": "Name|MaxTRESPA\nnormal|gres/gpu=2\npart|gres/gpu=4\n",
        },
        [job(0, 0, gpus=2), job(0, 0, gpus=2, who="lab/bo"), job(0, 2, gpus=2)],
    ),
    "free use": (
        {"slurm.conf": FAIR + ONE_NODE, "qos.txt": "Name|UsageFactor\nnormal|1.000\nfree|0.000\n"},
        [
            job(0, 0, gpus=4, tres="cpu=28", who="a/ann", qos="free"),
            *used_unevenly(True)[2:],
            job(0, 0, gpus=4, who="b/bo"),
        ],
    ),
    "shares with a point": (
        {"slurm.conf": FAIR + ONE_NODE, "associations.txt": "Account|User|Share\na||100.0\nb||2\n"},
        used_unevenly(True),
    ),
    "preemption by QOS": (
        {
            "slurm.conf": ONE_NODE + "PreemptType=preempt/qos\nPreemptMode=REQUEUE",
            "qos.txt": "Name|Preempt\nnormal|\nrush|normal\n",
        },
        [job(0, 0, hours=23), job(1, 1, qos="rush", hours=1)],
    ),
}


@pytest.fixture
def fitted(write, tmp_path):
    def fitted(files, jobs, **options):
        for name, text in files.items():
            write(f"site/{name}", text)
        log = write("jobs.txt", "\n".join([HEADER, *("|".join([str(at + 1), *row]) for at, row in enumerate(jobs))]))
        return agents.fit(log, slurm=tmp_path / "site", workers=1, **options)

    return fitted


@pytest.mark.parametrize("name", SITES)
def test_each_job_starts_when_slurm_would_start_it_and_the_stored_twin_agrees(name, fitted, tmp_path):
    twin = fitted(*SITES[name]).twin
    assert twin.jobs.wait_s.tolist() == twin.jobs.recorded_wait_s.tolist() and twin.reasons == []
    write_log_scenario(twin.scenario, tmp_path / "twin.yaml")
    assert checked(load(tmp_path / "twin.yaml")).jobs.wait_s.equals(twin.jobs.wait_s)


def test_a_setting_that_would_change_the_waits_withholds_the_verdict_and_others_do_not(fitted, tmp_path):
    usual = ONE_NODE + "SlurmctldHost=head\nMailProg=/bin/true\nSchedulerParameters=bf_continue\n"
    assert fitted({"slurm.conf": usual}, contest(True)).summary()["fits"]
    files = {"slurm.conf": usual + "PriorityFlags=NO_FAIR_TREE", "qos.txt": "Name|GrpTRES\nnormal|cpu=9\n"}
    found = fitted(files, contest(True), out=tmp_path / "twin").summary()
    assert (found["fits"], found["not_modelled"]) == (False, ["PriorityFlags no_fair_tree", "GrpTRES cpu"])
    verdict = agents.compare(tmp_path / "twin/scenario.yaml", ["backfill", "uniform"], seeds=2, workers=1).summary()
    assert verdict["market_wins"] is None and "GrpTRES cpu" in verdict["verdict"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            {"slurm.conf": ONE_NODE, "associations.txt": "Account|User|Share\nlab||1\nlab||2\n"},
            "two clusters or partitions",
        ),
        ({"slurm.conf": "Include gone.conf"}, "copy it there"),
        ({"slurm.conf": "Include slurm.conf"}, "in a circle"),
        ({"slurm.conf": "NodeName=n[1-999999999] Gres=gpu:8"}, "past the limit"),
        ({"slurm.conf": ONE_NODE, "associations.txt": "Account|User|Share\nlab||lots\n"}, "not a number"),
    ],
)
def test_what_is_ambiguous_or_missing_is_refused(files, cause, fitted):
    with pytest.raises(InputError, match=cause):
        fitted(files, contest(True))


def test_a_market_keeps_jobs_to_their_partitions(fitted):
    twin = fitted(*SITES["a full partition holds up no other"])
    figures = agents.compare(twin, ["fifo", "pay_as_bid"], seeds=2, workers=1).summary()["mechanisms"]["pay_as_bid"]
    assert figures["total_wait_h"] >= 1.5 and figures["never_ran"] == 0
    with pytest.raises(InputError, match="only a scheduler"):
        agents.play(twin.scenario, mechanism="uniform")


@pytest.mark.parametrize("header", ["MaxTRESPU", "MaxTRESPerUser", " Max Tres PU "])
def test_a_column_that_is_read_is_not_called_missing(header, write):
    write("slurm/qos.txt", f"Name|{header}\nnormal|gres/gpu=4\n")
    read = read_slurm_site(write("slurm/slurm.conf", ENFORCED + ONE_NODE).parent)
    assert read.site.qos["normal"].max_user_gpus == 4
    assert "MaxTRESPU" not in read.missing_columns and "MaxJobsPU" in read.missing_columns
