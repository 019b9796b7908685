"""A twin with a site's own nodes and policy. Nothing is fitted."""

from agents.cluster_study.twin.replaying import changed, under_mechanism
from agents.cluster_study.twin.twin import Twin, checked
from scenarios.from_data import pool_name
from scenarios.readers.job_log import JobLog
from scenarios.readers.slurm_site.reading import SlurmSite
from scenarios.schema.cluster import NodeGroup
from scenarios.schema.scenario import Scenario


def from_slurm(scenario: Scenario, log: JobLog, slurm: SlurmSite) -> Twin:
    """All the nodes are one pool, as Slurm has one queue. Each job keeps to its partition and its type of GPU."""
    known_types = [pool_name(machines.gres) for machines in slurm.nodes if pool_name(machines.gres)]
    pool = known_types[0] if known_types else next(iter(scenario.pools))
    are_alike = len({(machines.gres, machines.partitions) for machines in slurm.nodes}) == 1
    nodes = [
        NodeGroup(gpu=pool, count=alike.count, gpus=alike.gpus, gres=alike.gres, partitions=alike.partitions)
        for alike in slurm.nodes
    ]
    if are_alike:
        nodes = [group.model_copy(update={"gres": "", "partitions": ()}) for group in nodes]
    written = log.jobs.reindex(columns=["gpu_type", "tres"]).fillna("").astype(str)
    jobs = [
        job.model_copy(update=slurm.job_rules.fields(job, gpu_type, tres))
        for job, gpu_type, tres in zip(scenario.jobs, written.gpu_type, written.tres)
    ]
    partitions = {partition for group in nodes for partition in group.partitions}
    strange = sorted({job.partition for job in jobs} - partitions - {""}) if partitions else []
    if are_alike:
        jobs = [job.model_copy(update={"gres": ""}) for job in jobs]
    configured = changed(scenario, nodes=tuple(nodes), site=slurm.site, jobs=tuple(jobs))
    twin = checked(under_mechanism(configured, slurm.mechanism))
    twin.notes = list(slurm.notes)
    if strange:
        twin.advice.append(f"slurm.conf gives no GPUs to these partitions of the log: {', '.join(strange[:8])}.")
    if slurm.missing_columns:
        columns = ", ".join(slurm.missing_columns)
        twin.advice.append(f"The exports lack columns that may hold a limit ({columns}); export them again.")
    return twin
