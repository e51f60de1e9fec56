// The WIT's types, as componentize-js passes them. The files in `.haggle/sdk/wit` document them.

import type { Holding as SdkHolding, Obstacle } from "./sdk.js";

export interface Pair { key: string; value: string }
export interface Range { begin: bigint; end: bigint }
export interface Quantity { name: string; amount: bigint }

type Collection = { tag: "ranges"; val: Range[] } | { tag: "items"; val: string[] };
export type Value = { tag: "text"; val: string } | { tag: "scalar"; val: number } | Collection;
export type Amount = { tag: "scalar"; val: bigint } | Collection;

export interface Agent {
  id: string;
  hostname: string;
  region?: string;
  zone?: string;
  attributes: { name: string; value: Value }[];
  unavailability?: { start: bigint; length?: bigint };
  extensions: Pair[];
}

export interface Interest {
  parts: Record<string, boolean>;
  attributes?: string[];
  resources: string[];
  placements: boolean;
  scores: boolean;
  tenancy?: { volume?: { size: bigint; containerPath: string } };
  extensions: Pair[];
}

export interface Kind {
  name: string;
  reservations: { role: string; dynamic: boolean }[];
  revocable: boolean;
  indivisible: boolean;
  extensions: Pair[];
}

export type Want =
  | { tag: "scalar"; val: { least: bigint; most: bigint; step: bigint } }
  | { tag: "numbers"; val: { fixed: BigUint64Array; any: number } }
  | { tag: "items"; val: string[] }
  | { tag: "whole" | "any" };

export interface Source { want: number; kind: number; free: Amount }
export interface Slice { source: number; amount: Amount }

export interface Job {
  kind: string;
  options: string;
  name?: string;
  demand?:
    | { tag: "tasks"; val: { role?: string; priority: number; needs: { name: string; want: Want }[] } }
    | { tag: "framework"; val: { roles: string[]; principal?: string; caps: Quantity[] } };
  extensions: Pair[];
}

export interface Submission { job: number; previous?: number; now: bigint }

export interface Batch {
  job: number;
  now: bigint;
  candidates: Uint32Array;
  free: BigUint64Array;
  placements: { agent: number; tasks: number }[];
}

export interface Judgement {
  verdicts: { tag: "fit" | "reject"; val: number }[];
  reasons: string[];
  validUntil?: bigint;
}

export interface Question {
  agent: number;
  leftover: boolean;
  streak: number;
  waiters: { job: number; obstacles: Record<Obstacle, boolean> }[];
  requested?: bigint;
}

export interface TimedRefusal { refusal?: bigint; validUntil?: bigint }

export interface Holding {
  agent: number;
  reachable: boolean;
  role: string;
  tenant?: SdkHolding["tenant"];
  keeps: Quantity[];
}

export interface Findings {
  trims: { holding: number; keep: Quantity[] }[];
  appetites: { role: string; resources: string[] }[];
  validUntil?: bigint;
}

export interface Opening {
  agent: number;
  role: string;
  applicant?: number;
  wants: Want[];
  sources: Source[];
  heldHere: Quantity[];
  heldInAll: Quantity[];
}

export interface TimedSlices {
  slices: { tag: "ok"; val: Slice[] } | { tag: "err"; val: string };
  validUntil?: bigint;
}

export interface Cluster {
  now: bigint;
  resources: string[];
  capacity: BigUint64Array;
  queues: {
    name: string;
    weight: number;
    guarantee: BigUint64Array;
    limit: (bigint | undefined)[];
    used: BigUint64Array;
    waiting: number;
  }[];
  sizes: BigUint64Array;
}

export interface WaitingJob { job: number; queue: number; priority: number; tasks: number; size: number; since: bigint }
export interface Selection { jobs: Uint32Array; validUntil?: bigint }

export interface RunningTask {
  job: number;
  queue?: number;
  priority: number;
  size: number;
  queued: bigint;
  launched: bigint;
  preemptible: boolean;
}

export interface RoomRequest {
  job: WaitingJob;
  jobsAhead: number;
  candidates: { agent: number; free: BigUint64Array; tasks: RunningTask[]; mayKeep: boolean }[];
  mostVictims: number;
}

export type Remedy =
  | { tag: "wait" }
  | { tag: "preempt"; val: { candidate: number; tasks: Uint32Array } }
  | { tag: "keep"; val: number };
