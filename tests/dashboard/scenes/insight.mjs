// The scenes that only read what a test has set up beforehand, or press the dashboard's own buttons.
import assert from "node:assert/strict";

import { assertInView, focusedText, look, page, press, section, sees } from "../browser.mjs";
import { get } from "../daemon.mjs";

/** Visits every tab. */
export async function tour() {
  for (const view of ["Agents", "Jobs", "Queues", "Frameworks", "Decisions", "Policies", "Overview"]) {
    await press("link", view);
    await page.getByRole("heading", { name: view, level: 1 }).waitFor();
    await look(view.toLowerCase());
  }
}

/** Signs in, and reads why a job and a framework get nothing. */
export async function cluster() {
  for (const [token, then] of [["wrong", "That is not the token."], ["sesame", "Offers by outcome"]]) {
    await page.getByLabel("token").fill(token);
    await page.keyboard.press("Enter");
    await sees(then);
  }
  await tour();
  await press("link", "<img src=x onerror=alert(1)>");
  for (const text of ["needs `rack:a` (spark-constraints)", "2 agents", "needs 256 MiB of disk and the largest offer has 188", "agent0 has 188"]) await sees(text);
  assert.equal(await page.locator("img").count(), 0);
  await look("job");

  await press("link", "Frameworks");
  await press("link", "etl");
  await sees("needs `rack:z` (spark-constraints)");
  await look("framework");

  await press("link", "Decisions");
  await page.getByLabel("Filter").fill("agent0 disk");
  await sees("needs 256 MiB of disk and the offer has 188");
  assert.equal(await page.locator("tbody").getByText("agent1").count(), 0);

  await press("link", "Policies");
  await sees("In the shadow");
  await press("button", "Promote");
  await sees("promote decline");
  await press("button", "Roll back");
  await sees("rollback decline");
  await press("link", "Overview");
  await page.locator(".plot mark").nth(1).waitFor();
}

/** Finds one agent among 5,000. */
export async function crowd() {
  await press("link", "Agents");
  await sees("1 to 50 of 5,000");
  await press("button", "Next");
  await sees("51 to 100 of 5,000");
  assert.equal(await page.evaluate(() => document.activeElement.id), "Next");
  await page.getByLabel("Filter").fill("node4999");
  assert.equal(await page.locator("tbody tr").count(), 1);

  // Going back restores the page of the list, the scroll position and the focus.
  await page.getByLabel("Filter").fill("");
  await press("button", "Next");
  const lastLink = page.locator("tbody a").last();
  const hostname = await lastLink.textContent();
  await lastLink.focus();
  assert.ok(await page.evaluate(() => scrollY > innerHeight));
  await page.keyboard.press("Enter");
  await section("Last decision").waitFor();
  await page.goBack();
  await sees("51 to 100 of 5,000");
  assert.equal(await focusedText(), hostname);
  await assertInView(page.getByRole("link", { name: hostname, exact: true }));

  // An agent has its last decision though the log of the latest 500 has none for it.
  const logged = new Set((await get("decisions")).map((decision) => decision.hostname));
  const unlogged = (await get("agents")).findLast((agent) => !logged.has(agent.hostname));
  await page.getByLabel("Filter").fill(unlogged.hostname);
  await press("link", unlogged.hostname);
  await section("Last decision").getByText(/^(declined|launched)$/).waitFor();
}

/** Opens the agents while the master is stalled. */
export async function stalled() {
  await press("link", "Agents");
  await sees(/This list is \d+ s old/);
  await sees("agent0");
  await look("agents");
}

/** Reads a forecast's report. */
export async function report() {
  for (const text of ["<img src=x onerror=alert(1)>", "rack:</td><b>", "<b>.toml", "gpus used, over time"]) await sees(text);
  assert.equal(await page.locator("img, b, script").count(), 0);
  assert.equal(await page.locator("figure").first().locator("polyline").count(), 2);
  await look("forecast", "figure");
}
