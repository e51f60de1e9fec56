// Wraps the interfaces that a policy's module exports, so that an exception is logged before it traps. The host
// reports the last error in the log as the cause of a trap.

import { describe, start, write } from "./log.js";

/** @typedef {Record<string, (...values: any[]) => any>} Interface */

/** The functions that return a WIT `result`. Throwing a string from one gives its error. */
const REFUSABLE = ["configure", "putJob", "setData", "approve", "carve", "reserve"];

/** The functions of each interface. @type {Record<string, string[]>} */
const FUNCTIONS = {
  setup: ["configure", "putJob", "putAgents", "putKinds"],
  data: ["setData"],
  admission: ["defaults", "approve"],
  queue: ["order"],
  constraint: ["evaluate"],
  partition: ["carve"],
  decline: ["refuse"],
  "timed-decline": ["refuseAt"],
  reservation: ["review", "reserve"],
  "timed-reservation": ["reserveAt"],
  preemption: ["select", "makeRoom"],
};

/**
 * Stand-ins for the interfaces that a policy need not export. Each is given a way to find the others.
 * @type {Record<string, ((find: (name: string) => Interface) => Interface) | undefined>}
 */
const OPTIONAL = {
  data: () => ({ setData() {} }),
  "timed-decline": (find) => ({ refuseAt: async (_, question) => ({ refusal: await find("decline").refuse(question) }) }),
  "timed-reservation": (find) => ({
    async reserveAt(_, opening) {
      try {
        const slices = await find("reservation").reserve(opening);
        return { slices: "tag" in slices ? slices : { tag: "ok", val: slices } };
      } catch (error) {
        const val = refusalOf(error);
        if (val === undefined) throw error;
        return { slices: { tag: "err", val } };
      }
    },
  }),
};

/**
 * @param {Record<string, any>} policy The policy's module.
 * @param {string} name The interface's name in the WIT.
 * @param {string} version The WIT's version.
 * @returns {Interface} What the component exports under that name.
 */
export function wrap(policy, name, version) {
  /** @param {string} name */
  const find = (name) => policy[`haggle:policy/${name}@${version}`] ?? policy[camelCase(name)];
  let own = find(name);
  const missing = FUNCTIONS[name].find((key) => typeof own?.[key] !== "function");
  if (missing !== undefined) {
    own = OPTIONAL[name]?.(find);
    if (!own) throw new Error(`the policy must export an object \`${camelCase(name)}\` with a function \`${missing}\``);
  }
  return Object.fromEntries(FUNCTIONS[name].map((key) => [key, logging(own, key)]));
}

/** @param {Interface} own @param {string} key @returns {(...values: unknown[]) => Promise<unknown>} */
function logging(own, key) {
  return async (...values) => {
    if (key === "configure") start();
    try {
      return await own[key](...values);
    } catch (error) {
      const refusal = REFUSABLE.includes(key) ? refusalOf(error) : undefined;
      if (refusal !== undefined) throw refusal;
      write("error", describe(error));
      throw new Error("the policy has failed");
    }
  };
}

/** @param {any} error @returns {string | undefined} The text of a thrown string, or of an error's `payload`. */
function refusalOf(error) {
  const text = error?.payload ?? error;
  return typeof text === "string" ? text : undefined;
}

/** @param {string} name @returns {string} */
function camelCase(name) {
  return name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
}
