"""The settings of slurm.conf that are modelled, or are known to have no bearing on who waits. Any other is named.

Names are patterns in lower case. They come from the manual page of slurm.conf.
"""

from fnmatch import fnmatchcase

from scenarios.readers.slurm_site.conf import Conf

# Daemons, logs, accounting, security, and what happens on a node once a job has started. A limit on submitting, or on
# one job's time or size, has done its work before a job is in the log.
SETTINGS = """
    accountingstor* acctgather* allowspecresourcesusage auth* backup* batchstarttimeout bcast* burstbuffertype
    cachegroups cert* checkpointtype cli* clustername communicationparameters control* corespecplugin cpufreq* cred*
    cryptotype dataparserparameters debugflags def* dependencyparameters disablerootjobs eiotimeout
    enforcepartlimits epilog* extsensors* fastschedule firstjobid getenvtimeout gpufreqdef grestypes groupupdate*
    hashplugin healthcheck* inactivelimit interactivestepoptions job* keepalivetime kill* launch* logtimeformat
    mail* maxarraysize maxbatchrequeue maxdbdmsgs maxjobcount maxjobid maxmemper* maxnodecount maxstepcount
    maxtaskspernode messagetimeout minjobage mpi* nodefeaturesplugins overtimelimit plugindir plugstackconfig prep*
    privatedata proctracktype prolog* propagate* rebootprogram reconfigflags requeueexit* resume* resv*
    returntoservice routeplugin sallocdefaultcommand schedulerport schedulertimeslice scronparameters slurm* srun*
    statesavelocation suspendexc* suspendprogram suspendrate suspendtimeout switch* task* tcptimeout tls* tmpfs
    trackwckey treewidth unkillablestep* usepam vsizefactor waittime x11parameters prioritycalcperiod
    prioritydecayhalflife priorityfavorsmall prioritymaxage priorityweightage priorityweightfairshare
    priorityweightjobsize priorityweightpartition priorityweightqos priorityweighttres
"""
# These are harmless, or modelled, only with one of the values given.
VALUES = {
    "SchedulerType": ("sched/backfill", "sched/builtin"),
    "SelectType": ("select/cons_tres", "select/cons_res"),
    "PriorityType": ("priority/basic", "priority/multifactor"),
    "PriorityUsageResetPeriod": ("none",),
    "PriorityWeightAssoc": ("0",),
    "PrioritySiteFactorPlugin": ("site_factor/none",),
    "PreemptType": ("preempt/none", "preempt/qos"),
    "PreemptExemptTime": ("0", "-1", "00:00:00"),
    "TopologyPlugin": ("topology/none", "topology/default", "topology/flat", "topology/tree"),
    "SuspendTime": ("-1", "infinite", "none"),
    "CompleteWait": ("0",),
    "FairShareDampeningFactor": ("1",),
}
# Likewise for each item of a setting that is a list. How each QOS is preempted is checked with the QOS.
ITEMS = {
    "PreemptMode": "off cancel requeue suspend",
    "PreemptParameters": "send_user_signal",
    "PriorityFlags": "accrue_always calculate_running fair_tree max_tres no_normal_part no_normal_tres",
    "SelectTypeParameters": "cr_core* cr_cpu* cr_memory cr_socket* cr_one_task_per_core cr_pack_nodes",
    "SchedulerParameters": """
        allow_zero_lic batch_sched_delay bf_continue bf_interval bf_max_job_array_resv bf_max_job_test bf_max_time
        bf_node_space_size bf_resolution bf_running_job_reserve bf_window bf_yield_* build_queue_timeout
        default_queue_depth defer* disable_user_top enable_user_top kill_invalid_depend max_array_tasks max_depend_depth
        max_rpc_cnt max_sched_time max_script_size max_submit_line_size nohold_on_prolog_fail requeue_setup_env_fail
        salloc_wait_nodes sbatch_wait_nodes sched_interval sched_min_interval step_retry_*
    """,
}
PARTITION_SETTINGS = """
    allocnodes allow* alternate cpubind def* deny* disablerootjobs hidden maxmemper* maxnodes maxtime minnodes nodes
    overtimelimit partitionname priority priorityjobfactor prioritytier qos rootonly tresbillingweights
"""
PARTITION_VALUES = {
    "Exclusive": ("no",),
    "ExclusiveUser": ("no",),
    "GraceTime": ("0",),
    "LLN": ("no",),
    "MaxCPUsPerNode": ("unlimited",),
    "OverSubscribe": ("no", "exclusive"),
    "Shared": ("no", "exclusive"),
    "PreemptMode": ("off",),
    "ReqResv": ("no",),
    "State": ("up",),
}


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _others(pairs: dict[str, str], patterns: list[str], values: dict[str, tuple[str, ...]]) -> list[str]:
    spelled = {name.lower(): name for name in values}
    found = []
    for name, value in pairs.items():
        harmless_values = values.get(spelled.get(name, ""), ())
        if value.lower() not in ("", *harmless_values) and (harmless_values or not _matches(name, patterns)):
            found.append(f"{spelled.get(name, name)}={value.lower()}")
    return found


def not_modelled(conf: Conf, gpu_partitions: set[str]) -> list[str]:
    """Each setting, of the cluster or of these partitions, that is not known to be harmless."""
    found = _others(conf.settings, [*SETTINGS.split(), *map(str.lower, ITEMS)], VALUES)
    for name, patterns in ITEMS.items():
        found += [f"{name} {item}" for item in conf.options(name) if not _matches(item, patterns.split())]
    for partition in sorted(gpu_partitions):
        others = _others(conf.partitions[partition], PARTITION_SETTINGS.split(), PARTITION_VALUES)
        found += [f"PartitionName={partition} {other}" for other in others]
    return found
