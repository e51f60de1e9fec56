// The page that the scenes work, and the checks that hold in every scene.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { createRequire } from "node:module";

const { chromium } = createRequire(`${process.env.HAGGLE_NODE_MODULES}/`)("playwright-core");

export const [scene, url] = process.argv.slice(2);
export const browser = await chromium.launch({
  executablePath: execSync("command -v chromium").toString().trim(),
  args: ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--no-first-run"],
});
export const page = await browser.newPage({ viewport: { width: 1200, height: 760 } });
/** What has gone wrong besides a scene's own assertions. Any entry fails the scene. */
export const problems = [];

let answerDialog = (dialog) => dialog.accept();

page.setDefaultTimeout(90_000);
page.on("pageerror", (error) => problems.push(error.message));
page.on("console", (message) => /Content.Security.Policy/.test(message.text()) && problems.push(message.text()));
page.on("dialog", (dialog) => (dialog.type() === "confirm" ? answerDialog(dialog) : problems.push("markup ran")));
page.on("request", (request) => {
  const { pathname, searchParams } = new URL(request.url());
  if (!request.url().startsWith(url)) problems.push(`asked for ${request.url()}`);
  if (pathname === "/v1/jobs" && !searchParams.has("limit")) problems.push("asked for every job");
});

/** Waits until `text` is visible on the page, or `within` a part of it. */
export function sees(text, within = page.locator("body")) {
  return within.getByText(text).first().waitFor();
}

/** Everything is done by keyboard. */
export async function press(role, name, within = page) {
  await within.getByRole(role, { name, exact: true }).first().press("Enter");
}

/** Presses a button that asks for confirmation, runs `meanwhile` while the dialog is open, and returns its text. */
export async function pressAndAnswer(name, within, { accept = true, meanwhile } = {}) {
  const opened = new Promise((resolve) => (answerDialog = resolve));
  const pressed = press("button", name, within);
  const dialog = await Promise.race([opened, pressed.then(() => assert.fail(`${name} asked nothing`))]);
  await meanwhile?.();
  await (accept ? dialog.accept() : dialog.dismiss());
  await pressed;
  return dialog.message();
}

export async function signIn(token = process.env.HAGGLE_TOKEN) {
  await page.getByLabel("token").fill(token);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Sign out" }).waitFor();
}

/** Goes to a fragment, as if it had been typed into the address bar. */
export function visit(fragment) {
  return page.goto(`${url}/${fragment}`);
}

/** The card with this heading. */
export function section(name) {
  return page.locator("section", { has: page.getByRole("heading", { name, exact: true }) });
}

/** The table rows that have a link with this text. */
export function row(name, within = page) {
  return within.locator("tbody tr", { has: page.getByRole("link", { name, exact: true }) });
}

export function focusedText() {
  return page.evaluate(() => document.activeElement.textContent);
}

/** Checks that all of an element is in the window, and that nothing covers it. */
export async function assertInView(locator) {
  const isInView = await locator.evaluate((element) => {
    const { top, bottom } = element.getBoundingClientRect();
    const [line] = element.getClientRects();
    const topmost = document.elementFromPoint(line.x + line.width / 2, line.y + line.height / 2);
    return top >= 0 && bottom <= innerHeight && element.contains(topmost);
  });
  assert.ok(isInView, `${locator} is out of view`);
}

/** Checks that the view fits a narrow window, the narrowest in which tables keep their columns, and a wide one. */
export async function look(name, content = "#view section") {
  await page.locator(content).first().waitFor();
  for (const [size, width] of [["narrow", 390], ["medium", 833], ["wide", 1200]]) {
    await page.setViewportSize({ width, height: 760 });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} overflows when ${size}`);
    const folder = process.env.HAGGLE_SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${scene}-${name}-${size}.png`, fullPage: true });
  }
}
