// Agents, and a cluster that loses them. It starts with three, each of 2 cpus and 1 GiB.
import assert from "node:assert/strict";

import { look, page, press, row, section, sees, signIn } from "../browser.mjs";
import { get, haggle, perform, submit } from "../daemon.mjs";

/** An agent's row opens a page with its tasks, its reservations and its last decision. */
export async function agent() {
  await submit("db", { mem: 64, ports: [0], role: "web", policy: { reserve: true } });
  await signIn();
  await press("link", "Jobs");
  await press("link", "db");
  await sees("1 of 1 running");
  const [{ hostname, ports }] = (await get("jobs/db")).attempts;

  await press("link", "Agents");
  await page.getByLabel("Filter").fill(hostname);
  await press("link", hostname);
  for (const text of ["running", "0.1 cpus, 64 MiB mem", `${ports[0]}`]) await sees(text, row("db", section("Tasks")));
  for (const text of ["held", "64 MiB mem", "sticky"]) await sees(text, row("db", section("Reservations")));
  await sees(/^(launched|declined|converted)$/, section("Last decision"));

  await haggle("agent", "cordon", hostname);
  await sees(/^cordoned$/);
  await look("agent");
  await haggle("agent", "uncordon", hostname);
  await haggle("job", "delete", "db");
}

/** Two of the three agents die, and a job crashes again and again. */
export async function trouble() {
  await submit("spread", { cpus: 1.25, mem: 256, instances: 3 });
  await signIn();
  const gauge = (name) => section("Capacity").getByRole("group", { name });
  await sees("3.75 of 6 used", gauge("cpus"));
  await sees("768 MiB of 3 GiB used", gauge("mem"));
  await sees(/^3tasks running$/);
  assert.equal(await page.locator(".warning").count(), 0);
  assert.equal(await section("Jobs in trouble").count(), 0);
  await look("healthy");

  await perform("kill agent1");
  await perform("kill agent2");
  await submit("crasher", { command: "exit 1", restart: "always" });
  await sees(/2 agents are lost: agent[12], agent[12]/);
  await sees(/1\.[23]5 of 2 used/, gauge("cpus"));
  await sees(/unreachable/, row("spread", section("Jobs in trouble")).locator('[data-label="Problem"]'));
  await sees(/fail|crash/, row("crasher", section("Jobs in trouble")).locator('[data-label="Problem"]'));
  await sees("2 in trouble");
  await look("overview");

  await press("link", "spread");
  await sees("1 of 3 running, 2 unreachable");
  await look("job");
  await press("link", "Jobs");
  await sees("1/3", row("spread"));
  await press("link", "Agents");
  await page.getByLabel("State").selectOption("out of service");
  await sees("lost", row("agent1"));
  assert.equal(await page.locator("tbody tr").count(), 2);
  await look("agents");
  await press("link", "agent1");
  await sees("The master has lost this agent.");
  await sees("unreachable", row("spread", section("Tasks")));
  await look("agent");
}
