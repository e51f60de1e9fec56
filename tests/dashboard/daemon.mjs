// How a scene reads and changes the cluster without the browser.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";

import { url } from "./browser.mjs";

/** Runs one of haggle's commands as an admin, and returns what it printed. */
export function haggle(...args) {
  return run(args);
}

/** Submits a job that sleeps and needs little, unless `keys` say otherwise. */
export function submit(name, keys = {}, token = undefined) {
  return run(["job", "submit", "-"], jobFile(name, keys), token);
}

/** Like `submit`, but changes a job that exists. */
export function apply(name, keys) {
  return run(["job", "apply", "-"], jobFile(name, keys));
}

/** The parsed body of a route under `/v1`. */
export async function get(route) {
  const token = process.env.HAGGLE_TOKEN;
  const response = await fetch(`${url}/v1/${route}`, { headers: token ? { authorization: `Bearer ${token}` } : {} });
  return response.json();
}

/** Has the test that runs this scene perform a step on one of its processes, such as "pause the daemon". */
export async function perform(step) {
  console.log(step);
  process.stdin.ref();
  await once(process.stdin, "data");
  process.stdin.unref();
}

function jobFile(name, keys) {
  return JSON.stringify({ name, command: "sleep 600", cpus: 0.1, mem: 32, ...keys });
}

async function run(args, input = undefined, token = process.env.HAGGLE_TOKEN) {
  const env = { ...process.env, HAGGLE_SERVER: url, HAGGLE_TOKEN: token };
  const running = promisify(execFile)(process.env.HAGGLE, args, { env });
  running.child.stdin.end(input);
  return (await running).stdout.trim();
}
