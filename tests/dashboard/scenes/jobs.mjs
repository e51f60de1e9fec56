// A job's page, and the lists of jobs and queues. Each scene deletes the jobs that would be in the next one's way.
import assert from "node:assert/strict";

import { look, page, press, row, section, sees, signIn, visit } from "../browser.mjs";
import { apply, get, haggle, submit } from "../daemon.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";

/** A job shows its owner, its sizes, each task's ports and output, and its rollouts. */
export async function job() {
  const ownerToken = await haggle("token", "create", "shop-team", "--scope", "submit");
  const keys = {
    command: `echo "${MARKUP} on $PORT0"; echo "complaint of $HAGGLE_INSTANCE" >&2; sleep 600`,
    instances: 2,
    mem: 48,
    disk: "1.5g",
    ports: [0],
    queue: "shop",
    restart: "always",
    update: { min_healthy: "1s" },
  };
  await submit("web", keys, ownerToken);
  await signIn();
  await press("link", "Jobs");
  await sees("shop-team", row("web"));
  await press("link", "web");
  await sees("2 of 2 running");
  await sees("Each task needs 0.1 cpus, 48 MiB mem, 1.5 GiB disk, ports (any).");
  await sees("shop-team");

  const { attempts } = await get("jobs/web");
  assert.equal(attempts.length, 2);
  const ports = section("Attempts").locator('[data-label="Ports"]');
  assert.deepEqual(await ports.allTextContents(), attempts.map((attempt) => `${attempt.ports[0]}`));
  await press("link", "stdout", section("Attempts").locator("tbody tr").nth(1));
  await sees(`${MARKUP} on ${attempts[1].ports[0]}`);
  assert.equal(await page.locator("img").count(), 0);
  await look("output");
  await press("link", "stderr");
  await sees("complaint of 1");

  await press("link", "web");
  // While launching is paused, the rollout stays under way.
  await haggle("pause");
  await apply("web", { ...keys, command: "sleep 700" });
  await sees("update to version 2 under way: 0 of 2 updated", section("Rollout"));
  await haggle("resume");
  await sees("update to version 2 complete", section("Rollout"));
  await apply("web", { ...keys, command: "exit 3", update: { min_healthy: "1m" } });
  await sees("update to version 3 stopped: 0 of 2 updated", section("Rollout"));
  await sees("exit code 3", section("Rollout"));
  await look("rollout");
  await press("link", "Jobs");
  await sees("update to version 3 stopped", row("web"));

  // A token that may read the job may not read its output.
  await press("button", "Sign out");
  await signIn(await haggle("token", "create", "viewer", "--scope", "read"));
  await press("link", "web");
  await press("link", "stdout");
  await sees(/viewer|scope/i, page.getByRole("alert"));
  await haggle("job", "delete", "web");
}

/** Queues show their terms and their use, and lead to their jobs, as owners do. */
export async function queues() {
  const ownerToken = await haggle("token", "create", "etl-team", "--scope", "submit");
  await submit("load", { queue: "etl", cpus: 0.25, instances: 3 }, ownerToken);
  await submit("cart", { queue: "shop" });
  await signIn();
  await press("link", "Queues");
  const cell = (queue, label) => row(queue).locator(`[data-label="${label}"]`);
  await sees("0.5 cpus", cell("etl", "Uses"));
  await sees("0.5 cpus", cell("etl", "Limit"));
  await sees(/^1$/, cell("etl", "Waiting"));
  await sees("load", cell("etl", "Largest users"));
  await sees("weight 2", cell("shop", "Queue"));
  await sees("512 MiB mem", cell("shop", "Guarantee"));
  await look("queues");

  await press("link", "etl");
  await sees("Only jobs in the queue etl");
  await row("load").waitFor();
  assert.equal(await row("cart").count(), 0);
  await press("link", "Show all jobs");
  await row("cart").waitFor();
  await look("jobs");
  await press("link", "etl-team");
  await sees("Only jobs owned by etl-team");
  assert.deepEqual([await row("load").count(), await row("cart").count()], [1, 0]);
  await Promise.all(["load", "cart"].map((name) => haggle("job", "delete", name)));
}

/** No list ends without saying so, and no page is blank or shows a job that is gone. */
export async function lists() {
  const names = Array.from({ length: 13 }, (_, index) => `large-${index}`);
  await Promise.all(names.map((name) => submit(name, { cpus: 64 })));
  await submit("doomed");
  await signIn();
  await sees("5 more.", section("Waiting"));
  assert.equal(await section("Waiting").locator("tbody tr").count(), 8);
  await look("overview");
  await press("link", "See all 13 jobs waiting");
  await page.getByRole("heading", { name: "Jobs", level: 1 }).waitFor();
  await row("large-0").waitFor();
  assert.equal(await page.locator("tbody tr").count(), 13);
  await Promise.all(names.map((name) => haggle("job", "delete", name)));

  await visit("#jobs/100%");
  await sees(/no job.*100%/, page.getByRole("alert"));
  await page.reload();
  await sees(/no job.*100%/, page.getByRole("alert"));
  await visit("#nonsense");
  await sees("The dashboard has no page named “nonsense”.");

  await visit("#jobs/doomed");
  await sees("1 of 1 running");
  await haggle("job", "delete", "doomed");
  await sees("It has been removed since this page was opened.");
  assert.doesNotMatch(await page.locator("main").innerText(), /running/);
  await look("deleted");

  // The daemon pages the list, and a page past the end shows the last one.
  await Promise.all(Array.from({ length: 52 }, (_, index) => submit(`idle-${index}`, { instances: 0 })));
  await visit("#jobs?filter=idle&page=9");
  await sees("51 to 52 of 52");
  assert.equal(await page.locator("tbody tr").count(), 2);
  await press("button", "Previous");
  await sees("1 to 50 of 52");
  assert.equal(await page.locator("tbody tr").count(), 50);
}
