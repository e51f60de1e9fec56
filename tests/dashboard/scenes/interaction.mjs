// What the user is in the middle of while the page refreshes.
import assert from "node:assert/strict";

import { focusedText, page, press, row, sees, signIn } from "../browser.mjs";
import { haggle, submit } from "../daemon.mjs";

const selectedText = () => page.evaluate(() => getSelection().toString().trim());

/** Each new job goes to the top of the list, and so moves every other row. */
export async function interaction() {
  const submitWaiting = (name) => submit(name, { cpus: 64 });
  await submitWaiting("kept-a");
  await signIn();
  await press("link", "Jobs");
  await page.getByLabel("Filter").fill("kept");
  await page.getByLabel("Show").selectOption("waiting");
  await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);

  // The focus and the selection outlast a refresh.
  await row("kept-a").getByText("queued").selectText();
  await submitWaiting("kept-b");
  await row("kept-b").waitFor();
  assert.equal(await selectedText(), "queued");
  await row("kept-a").getByRole("link", { name: "kept-a" }).focus();
  await submitWaiting("kept-c");
  await row("kept-c").waitFor();
  assert.equal(await focusedText(), "kept-a");
  await page.keyboard.press("Tab");
  assert.equal(await focusedText(), "default");

  // Text that is selected does not change, and the page says that it is behind.
  await row("kept-a").getByText("0/1").selectText();
  await haggle("job", "scale", "kept-a", "2");
  await sees(/Not refreshed while you select text. What is shown is \d+ s old./);
  assert.equal(await selectedText(), "0/1");
  await page.evaluate(() => getSelection().removeAllRanges());
  await sees("0/2", row("kept-a"));

  // A click lands on the link that it began on.
  await page.getByRole("link", { name: "kept-a" }).hover();
  await page.mouse.down();
  await submitWaiting("kept-d");
  for (let polls = 0; polls < 2; polls++) await page.waitForResponse(/\/v1\/jobs\?/);
  await page.mouse.up();
  await page.getByRole("heading", { name: "kept-a", level: 1 }).waitFor();

  for (const comeBack of [() => page.goBack(), () => page.reload()]) {
    await comeBack();
    await row("kept-d").waitFor();
    assert.equal(await page.getByLabel("Filter").inputValue(), "kept");
    assert.equal(await page.getByLabel("Show").inputValue(), "waiting");
    assert.equal(await page.locator("tbody tr").count(), 4);
    assert.equal(await focusedText(), "kept-a");
  }
  await Promise.all(["a", "b", "c", "d"].map((letter) => haggle("job", "delete", `kept-${letter}`)));
}
