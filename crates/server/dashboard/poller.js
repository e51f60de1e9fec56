// Loads something from the API again and again, and keeps track of how current the result is.

import { Reader } from "./api.js";

/** The wait between polls is this many times as long as a poll takes, so a large cluster is polled less. */
const DELAY_FACTOR = 10;
const MIN_DELAY_MS = 1000;
const MAX_DELAY_MS = 10_000;
/** A poll is given up after this long, since its connection may be dead. */
const TIMEOUT_MS = 15_000;

export class Poller {
  /** The result of the last poll that succeeded. */
  data;
  /** When `data` came, in milliseconds since the epoch. */
  receivedAt;
  /** Why the last poll failed, or null if it succeeded. */
  error = null;

  #load;
  #onResult;
  #maxDelayMs;
  #timer;
  /** The poll that is under way, as `{ controller, startedAt }`. */
  #pending = null;
  #lastDuration = 0;

  /** `load` is given a `Reader`, and returns the data. `onResult` is called after every poll. */
  constructor(load, onResult, { maxDelayMs = MAX_DELAY_MS } = {}) {
    this.#load = load;
    this.#maxDelayMs = maxDelayMs;
    this.#onResult = onResult;
  }

  /** For how long the poll that is under way has had no answer, or 0 if there is none. */
  get pendingMs() {
    return this.#pending ? performance.now() - this.#pending.startedAt : 0;
  }

  /** Polls now, in place of any poll that is under way, and then goes on polling. */
  async start() {
    this.stop();
    const poll = { controller: new AbortController(), startedAt: performance.now() };
    this.#pending = poll;
    this.#timer = setTimeout(() => poll.controller.abort(), TIMEOUT_MS);

    let result;
    try {
      const data = await this.#load(new Reader(poll.controller.signal));
      result = { data, receivedAt: Date.now(), error: null };
    } catch (error) {
      result = { error };
    }
    if (this.#pending !== poll) return;

    const duration = this.pendingMs;
    this.stop();
    Object.assign(this, result);
    this.#scheduleNext(duration);
    this.#onResult();
  }

  /** Stops polling, and drops the result of any poll that is under way. */
  stop() {
    clearTimeout(this.#timer);
    this.#pending?.controller.abort();
    this.#pending = null;
  }

  #scheduleNext(duration) {
    // The same token would be refused again, and each refusal goes into the audit log.
    if (this.error?.status === 401 || this.error?.status === 403) return;
    // A tab in the background loads once. It is started again when it becomes visible.
    if (document.hidden) return;

    let delay = MIN_DELAY_MS;
    if (!this.error) {
      // One slow poll is a stall that has ended. Only two in a row show that the data is costly.
      delay = Math.max(delay, DELAY_FACTOR * Math.min(duration, this.#lastDuration));
      this.#lastDuration = duration;
    }
    this.#timer = setTimeout(() => this.start(), Math.min(delay, this.#maxDelayMs));
  }
}
