// Works the dashboard, or reads a forecast's report, in headless Chromium: node drive.mjs SCENE URL
// With HAGGLE_SCREENSHOTS set to a folder, it also saves each view there, at each width.
import assert from "node:assert/strict";

import { browser, page, problems, scene, url } from "./browser.mjs";
import * as agents from "./scenes/agents.mjs";
import * as insight from "./scenes/insight.mjs";
import * as interaction from "./scenes/interaction.mjs";
import * as jobs from "./scenes/jobs.mjs";
import * as outages from "./scenes/outages.mjs";
import * as policies from "./scenes/policies.mjs";

const scenes = { ...agents, ...insight, ...interaction, ...jobs, ...outages, ...policies };

try {
  await page.goto(url);
  await scenes[scene]();
} catch (error) {
  console.error(`At ${page.url()}, the page reads:\n${await page.locator("body").innerText()}`, problems);
  throw error;
} finally {
  await browser.close();
}
assert.deepEqual(problems, []);
