// How a seat's jobs stand as a tick opens: the work that is left, the slack and the critical path.

/** The seat's workflows that have a job open in the tick, or the chosen job. Parents come before their children. */
export function workflowsAt(episode, choice) {
  episode.workflows ??= joinedJobs(episode);
  const now = choice.tick * episode.tick_s;
  const isOpen = (job) => job.arrival_s <= now && (job.ended_s === null || job.ended_s > now);
  return episode.workflows.filter((jobs) =>
    jobs.some((job) => (choice.job ? job.job === choice.job : isOpen(job) && episode.isChosen(choice, job.seat))),
  );
}

function joinedJobs(episode) {
  const workflowOf = new Map();
  for (const job of episode.jobs.values()) {
    const joined = [...new Set(job.depends_on.map((name) => workflowOf.get(name)).filter(Boolean))];
    const workflow = joined[0] ?? [];
    for (const member of [...joined.slice(1).flat(), job]) {
      workflow.push(member);
      workflowOf.set(member.job, workflow);
    }
  }
  return [...new Set(workflowOf.values())];
}

/** A job that loses its bid can still run: in the cloud, on its seat's leases, or once another job has left its GPUs. */
function howItRan(episode, job, tick) {
  const now = tick * episode.tick_s;
  const run = (episode.runs.get(job.job) ?? []).find((each) => each.to_s > now + 0.001);
  const lost = episode.at("bids", tick).some((bid) => bid.job === job.job && !bid.won_gpus);
  if (run?.node < 0) {
    return "in_the_cloud";
  }
  if (run?.from_s > now + 0.001) {
    return lost ? "lost_then_ran" : "starts_late";
  }
  return lost ? "lost_but_runs" : "ran";
}

/** What it does in the tick, and the seconds that it still needs at its best speed as the tick opens. */
function progress(episode, job, tick) {
  const now = tick * episode.tick_s;
  if (job.ended_s !== null && job.ended_s <= now) {
    return { state: job.status, needs: 0, ended: true };
  }
  let state = job.arrival_s > now ? "not_yet_come" : "waiting";
  let done = 0;
  let wasRunning = false;
  for (const span of episode.causes.get(job.job) ?? []) {
    if (span.to_tick <= tick) {
      done = span.done_s;
      wasRunning = span.cause === "ran";
    } else if (span.from_tick <= tick && span.cause !== "stopped") {
      state = span.cause;
      if (span.from_tick < tick) {
        const from = span.from_tick * episode.tick_s;
        const until = Math.min(span.to_tick * episode.tick_s, job.ended_s ?? Number.POSITIVE_INFINITY);
        done += ((span.done_s - done) * (now - from)) / (until - from);
        wasRunning = span.cause === "ran";
      }
    }
  }
  if (state === "ran") {
    state = howItRan(episode, job, tick);
  }
  const restart = done > 0 && !wasRunning ? episode.restart_s : 0;
  return { state, needs: Math.max(job.duration_s - done, 0) / job.best_speed + restart, ended: false };
}

/** By name: each job with its state, its depth in the graph, its slack and whether it is on the longest path left. */
export function standing(episode, jobs, tick) {
  const now = tick * episode.tick_s;
  const nodes = new Map();
  for (const job of jobs) {
    const parents = job.depends_on.map((name) => nodes.get(name)).filter(Boolean);
    const before = Math.max(0, ...parents.map((parent) => parent.before + parent.needs));
    const depth = Math.max(0, ...parents.map((parent) => parent.depth + 1));
    nodes.set(job.job, {
      ...job,
      ...progress(episode, job, tick),
      parents,
      before,
      depth,
      after: 0,
      latest: job.deadline_s,
    });
  }
  let longest = 0;
  for (const node of [...nodes.values()].reverse()) {
    node.slack = node.latest - now - node.before - node.needs;
    longest = Math.max(longest, node.before + node.needs + node.after);
    for (const parent of node.parents) {
      parent.after = Math.max(parent.after, node.after + node.needs);
      parent.latest = Math.min(parent.latest, node.latest - node.needs);
    }
  }
  for (const node of nodes.values()) {
    node.critical = !node.ended && node.before + node.needs + node.after >= longest - 0.001;
  }
  return nodes;
}
