// A daemon or a master that is paused with SIGSTOP, or stopped.
import assert from "node:assert/strict";

import { assertInView, look, page, press, row, sees, signIn } from "../browser.mjs";
import { perform, submit } from "../daemon.mjs";

/** Several times as long as a warning or a recovery takes, and far less than a browser waits for an answer. */
const PROMPTLY = { timeout: 30_000 };

const OUTAGES = [
  { name: "daemon-paused", begin: "pause the daemon", end: "resume the daemon", warning: "The daemon does not answer." },
  { name: "daemon-stopped", begin: "stop the daemon", end: "start the daemon", warning: "The daemon does not answer." },
  { name: "master-paused", begin: "pause the master", end: "resume the master", warning: "The master does not answer." },
  { name: "master-stopped", begin: "stop the master", end: "start the master", warning: "no connection to the master" },
];

/** Each outage gets a warning in view with the data's age. Afterwards, the page refreshes again by itself. */
export async function outages() {
  await Promise.all(Array.from({ length: 25 }, (_, index) => submit(`idle-${index}`, { instances: 0 })));
  await signIn();
  await press("link", "Jobs");
  await row("idle-0").waitFor();
  const header = page.locator("header");
  const age = page.getByRole("status").filter({ hasText: /is \d+ s old/ });

  for (const { name, begin, end, warning } of OUTAGES) {
    await sees(/^subscribed to/, header);
    await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
    assert.ok(await page.evaluate(() => scrollY > 200));

    await perform(begin);
    const alert = page.getByRole("alert").filter({ hasText: warning });
    await alert.waitFor(PROMPTLY);
    await assertInView(alert);
    await assertInView(age);
    assert.doesNotMatch(await header.innerText(), /subscribed to/);
    const firstAge = await age.textContent();
    await age.filter({ hasNotText: firstAge }).waitFor();
    await look(name);

    await perform(end);
    await page.locator("#banner").waitFor({ state: "hidden", ...PROMPTLY });
    await submit(`after-${name}`, { instances: 0 });
    await row(`after-${name}`).waitFor(PROMPTLY);
  }
}
