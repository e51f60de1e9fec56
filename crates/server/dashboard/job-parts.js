// The elements that describe a job, in a list or on its own page.

import { el } from "./dom.js";
import { formatNumber } from "./format.js";
import { joined, small, stateLabel } from "./parts.js";

const ROLLOUT_STATES = {
  running: { words: "under way", kind: "caution" },
  stopped: { words: "stopped", kind: "bad" },
  complete: { words: "complete", kind: "good" },
};

/** A job's state. A job that has a problem is never coloured as good, though its state may be `running`. */
export function jobStateLabel(job) {
  if (job.problem && job.state === "running") return el("span.bad", null, "running, in trouble");
  return stateLabel(job.state);
}

/** How many of a job's instances are known to run, and what has become of its other tasks. */
export function runningCount(job) {
  return [`${formatNumber(job.tasks.ready)}/${formatNumber(job.instances)}`, small(taskExceptions(job.tasks))];
}

/** The counts of the tasks that have been launched and are not ready, such as "2 unreachable, 1 starting". */
export function taskExceptions(tasks) {
  const states = ["unreachable", "unhealthy", "starting", "stopping"].filter((state) => tasks[state]);
  return states.length ? joined(states.map((state) => stateLabel(state, `${formatNumber(tasks[state])} ${state}`))) : null;
}

/** How far a job's rollout has come, such as "update to version 2 under way: 1 of 3 updated". */
export function rolloutLabel({ rollout, version, instances }) {
  const { words, kind } = ROLLOUT_STATES[rollout.state];
  const progress = rollout.state === "complete" ? "" : `: ${formatNumber(rollout.updated)} of ${formatNumber(instances)} updated`;
  return el(`span.${kind}`, null, `${rollout.kind} to version ${version} ${words}${progress}`);
}
