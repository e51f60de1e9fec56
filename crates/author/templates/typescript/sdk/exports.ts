// Implements the WIT's interfaces by calling a policy's class. The WIT refers to jobs, agents and kinds by id.
// This module stores them as the host sends them, and resolves the ids.

import * as convert from "./convert.js";
import * as sdk from "./sdk.js";
import { Inputs, Positions } from "./sharing.js";
import type * as wit from "./wit.js";

/** The build exports only the stages that the manifest lists, and checks that the policy implements those. */
type AnyStage = sdk.Admission &
  sdk.Queue &
  sdk.Constraint &
  sdk.Partition &
  sdk.Decline &
  sdk.Reservation &
  sdk.Preemption;

const WHOLE_AGENT: sdk.Interest = {
  attributes: "all",
  parts: ["id", "hostname", "region", "zone", "unavailability"],
};

const NOTHING_FREE: sdk.Table<number> = Object.freeze(convert.table<number>());
const NO_NUMBERS: readonly number[] = [];

let policy: AnyStage;
const jobs: sdk.Job[] = [];
/** For each job, the resources and the counts of the policy's interest: the columns of a batch's `free`. */
const columns: { names: string[]; counts: sdk.Count[] }[] = [];
const agents: sdk.Agent[] = [];
const kinds: sdk.Kind[] = [];

/** Returns every interface of the WIT, for the policy that `Policy` constructs from its settings. */
export function implement(Policy: new (settings: never) => object): Record<string, object> {
  function configure(settings: string): wit.Interest {
    policy = new Policy(JSON.parse(settings) as never) as AnyStage;
    return convert.witInterest(interest(undefined));
  }
  return {
    setup: { configure, putJob, putAgents, putKinds },
    data: { setData },
    admission: { defaults, approve },
    queue: { order },
    constraint: { evaluate },
    partition: { carve },
    decline: { refuse },
    timedDecline: { refuseAt },
    reservation: { review, reserve },
    timedReservation: { reserveAt },
    preemption: { select, makeRoom },
  };
}

function putJob(id: number, given: wit.Job): wit.Interest {
  const job = convert.job(given);
  policy.admit?.(job);
  const own = interest(job);
  const declared = convert.witInterest(own);
  jobs[id] = job;
  columns[id] = { names: declared.resources, counts: [...(own.counts ?? [])] };
  return declared;
}

function putAgents(given: [number, wit.Agent][]): void {
  for (let index = 0; index < given.length; index++) agents[given[index][0]] = convert.agent(given[index][1]);
}

function putKinds(given: [number, wit.Kind][]): void {
  for (const [id, kind] of given) kinds[id] = convert.kind(kind);
}

function setData(text: string): void {
  policy.setData?.(JSON.parse(text));
}

function defaults(given: wit.Submission): string {
  return JSON.stringify(policy.defaults?.(submission(given)) ?? {});
}

function approve(given: wit.Submission): void {
  // Taking `return false` or a returned message for an approval would admit what was meant to be refused.
  const answer: unknown = policy.approve(submission(given));
  if (answer !== undefined) throw new TypeError("`approve` must return nothing to admit, or throw a Refusal");
}

function order(cluster: wit.Cluster, given: wit.WaitingJob[], most: number): Uint32Array {
  const inputs = new Inputs(cluster, jobs, agents);
  const waiting = given.map((job) => inputs.waitingJob(job));
  return new Positions("jobs", waiting).of(policy.order(inputs.cluster, waiting, most));
}

function evaluate(batch: wit.Batch): wit.Judgement {
  const job = jobs[batch.job];
  const { names, counts } = columns[batch.job];
  const width = names.length + counts.length;
  const now = Number(batch.now);
  const placements = batch.placements.map(({ agent, tasks }) => ({ agent: agents[agent], tasks }));
  const tallies = new Map<string, Map<string, number>>();
  const verdicts: wit.Judgement["verdicts"] = [];
  const reasons = new Map<string, number>();
  let expiry = Infinity;
  const count = batch.candidates.length;
  for (let row = 0; row < count; row++) {
    const free = names.length > 0 ? convert.table<number>() : NOTHING_FREE;
    for (let column = 0; column < names.length; column++) {
      free[names[column]] = Number(batch.free[row * width + column]);
    }
    const numbers = counts.length > 0 ? readNumbers(batch, row * width + names.length, counts.length) : NO_NUMBERS;
    const agent = agents[batch.candidates[row]];
    const verdict = policy.check(job, new sdk.Candidate(agent, now, free, placements, counts, numbers, tallies));
    if (verdict.until !== undefined) expiry = Math.min(expiry, verdict.until);
    if (verdict.reject === undefined) {
      verdicts.push({ tag: "fit", val: verdict.score ?? 0 });
    } else {
      const reason = String(verdict.reject);
      const index = reasons.get(reason) ?? reasons.size;
      reasons.set(reason, index);
      verdicts.push({ tag: "reject", val: index });
    }
  }
  return { verdicts, reasons: [...reasons.keys()], validUntil: convert.witExpiry(expiry) };
}

/** `length` of the numbers in `batch.free`, from `start` on. */
function readNumbers(batch: wit.Batch, start: number, length: number): number[] {
  const numbers: number[] = [];
  for (let index = 0; index < length; index++) numbers[index] = Number(batch.free[start + index]);
  return numbers;
}

function carve(job: number, agent: number, wants: wit.Want[], sources: wit.Source[]): wit.Slice[] {
  return convert.witSlices(policy.carve(jobs[job], request(agent, wants, sources)));
}

function refuse(given: wit.Question): bigint | undefined {
  if (!policy.refuse) throw missing("refuse");
  return convert.witDuration(policy.refuse(question(given)));
}

function refuseAt(now: bigint, given: wit.Question): wit.TimedRefusal {
  if (!policy.refuseAt) return { refusal: refuse(given) };
  const { answer, validUntil } = policy.refuseAt(Number(now), question(given));
  return { refusal: convert.witDuration(answer), validUntil: convert.witExpiry(validUntil) };
}

function review(now: bigint, given: wit.Holding[]): wit.Findings {
  const holdings = given.map((holding) => ({
    ...holding,
    agent: agents[holding.agent],
    keeps: convert.amounts(holding.keeps),
  }));
  return convert.witFindings(policy.review(Number(now), holdings));
}

function reserve(given: wit.Opening): wit.Slice[] {
  if (!policy.reserve) throw missing("reserve");
  return convert.witSlices(policy.reserve(opening(given)));
}

function reserveAt(now: bigint, given: wit.Opening): wit.TimedSlices {
  try {
    if (!policy.reserveAt) return { slices: { tag: "ok", val: reserve(given) } };
    const timed = policy.reserveAt(Number(now), opening(given));
    const validUntil = convert.witExpiry(timed.validUntil);
    if (timed.answer instanceof Error) return { slices: { tag: "err", val: timed.answer.message }, validUntil };
    return { slices: { tag: "ok", val: convert.witSlices(timed.answer) }, validUntil };
  } catch (error) {
    if (error instanceof sdk.Refusal) return { slices: { tag: "err", val: error.message } };
    throw error;
  }
}

function select(cluster: wit.Cluster, given: wit.WaitingJob[]): wit.Selection {
  const inputs = new Inputs(cluster, jobs, agents);
  const waiting = given.map((job) => inputs.waitingJob(job));
  const positions = new Positions("jobs", waiting);
  const { answer, validUntil } = policy.select(inputs.cluster, waiting);
  return { jobs: positions.of(answer), validUntil: convert.witExpiry(validUntil) };
}

function makeRoom(cluster: wit.Cluster, given: wit.RoomRequest): wit.Remedy {
  const inputs = new Inputs(cluster, jobs, agents);
  const own = inputs.request(given);
  const candidates = new Positions("candidates", own.candidates);
  const tasks = own.candidates.map((candidate) => candidate.tasks.slice());
  const remedy = policy.makeRoom(inputs.cluster, own);
  if (remedy === undefined) return { tag: "wait" };
  if ("keep" in remedy) return { tag: "keep", val: candidates.of([remedy.keep])[0] };
  const [candidate] = candidates.of([remedy.candidate]);
  const victims = new Positions("candidate's tasks", tasks[candidate]).of(remedy.victims);
  return { tag: "preempt", val: { candidate, tasks: victims } };
}

function interest(job: sdk.Job | undefined): sdk.Interest {
  const own = policy.interest ? policy.interest(job) : WHOLE_AGENT;
  if (own.data && !policy.setData) throw new TypeError("the interest asks for `data`, so the policy needs `setData`");
  return own;
}

function missing(method: string): TypeError {
  return new TypeError(`the policy needs \`${method}\`, or \`${method}At\` and \`time: true\` in its interest`);
}

function submission({ job, previous, now }: wit.Submission): sdk.Submission {
  return { job: jobs[job], previous: previous === undefined ? undefined : jobs[previous], now: Number(now) };
}

function request(agent: number, wants: wit.Want[], sources: wit.Source[]): sdk.Request {
  const own = sources.map(({ want, kind, free }, id) => ({ id, want, kind: kinds[kind], free: convert.amount(free) }));
  return new sdk.Request(agents[agent], wants.map(convert.want), own);
}

function question(given: wit.Question): sdk.Question {
  return {
    agent: agents[given.agent],
    leftover: given.leftover,
    streak: given.streak,
    waiters: given.waiters.map(({ job, obstacles }) => ({ job: jobs[job], obstacles })),
    requested: given.requested === undefined ? undefined : Number(given.requested) / 1000,
  };
}

function opening(given: wit.Opening): sdk.Opening {
  return {
    request: request(given.agent, given.wants, given.sources),
    role: given.role,
    applicant: given.applicant === undefined ? undefined : jobs[given.applicant],
    heldHere: convert.amounts(given.heldHere),
    heldInAll: convert.amounts(given.heldInAll),
  };
}
