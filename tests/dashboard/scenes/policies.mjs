// Signers, and promoting and rolling back while someone else changes the policies.
import assert from "node:assert/strict";

import { assertInView, look, page, press, pressAndAnswer, section, sees, signIn } from "../browser.mjs";
import { get, haggle, submit } from "../daemon.mjs";

/** The daemon starts with `vendor` in the decline stage, signed by the key `vendor.pub`. */
export async function policies() {
  await signIn();
  await press("link", "Policies");
  await sees("vendor.pub", section("decline").locator('[data-label="Signer"]'));
  await sees((await get("policies")).trusted_keys[0].fingerprint, section("Trusted keys"));

  await promotesOnlyWhatTheDialogNames();
  await rollsBackOnlyWhatTheDialogNames();
  await showsARefusalBesideItsButton();
}

async function promotesOnlyWhatTheDialogNames() {
  const decline = section("decline");
  const [vendor] = await live("decline");
  const reviewed = await shadowBackoff("30s");
  await sees(reviewed.digest.slice(0, 12), decline);

  let unreviewed;
  const meanwhile = async () => (unreviewed = await shadowBackoff("40s"));
  const question = await pressAndAnswer("Promote", decline, { meanwhile });
  assertHas(question, `shadow ${reviewed.digest.slice(0, 12)}`);
  assertHas(question, `These go live:\n  ${nameOf(reviewed.policies[0])} {"max":"30s"}`);
  assertHas(question, `They replace:\n  ${nameOf(vendor)} signed by vendor.pub`);
  await sees(/Not promoted: the shadow's digest is/, decline.getByRole("alert"));
  assert.deepEqual((await live("decline")).map(nameOf), [nameOf(vendor)]);

  // The page and the next dialog say that this is another shadow.
  await sees("The shadow has changed since you opened this page.", decline);
  await look("changed");
  const second = await pressAndAnswer("Promote", decline, { accept: false });
  assertHas(second, "The shadow has changed since you opened this page.");
  assertHas(second, `shadow ${unreviewed.digest.slice(0, 12)}`);

  assert.equal(await pressAndAnswer("Promote", decline), second);
  await sees("Promoted. The stage now has backoff@", decline.getByRole("status"));
  assert.deepEqual((await live("decline")).map((policy) => policy.settings), [{ max: "40s" }]);
}

async function rollsBackOnlyWhatTheDialogNames() {
  const decline = section("decline");
  const meanwhile = () => haggle("policy", "set", "decline", "backoff", "--settings", '{"max": "50s"}');
  assertHas(await pressAndAnswer("Roll back", decline, { meanwhile }), '{"max":"40s"}');
  await sees("Not rolled back: the stage's policies have changed", decline.getByRole("alert"));
  assert.deepEqual((await live("decline"))[0].settings, { max: "50s" });

  await sees('{"max":"50s"}', decline);
  assertHas(await pressAndAnswer("Roll back", decline), `${nameOf((await live("decline"))[0])} {"max":"50s"}`);
  await sees("Rolled back.", decline.getByRole("status"));
  assert.deepEqual((await live("decline"))[0].settings, { max: "40s" });
}

/** The shadow lacks the policy that reads a live job's `constraints`. */
async function showsARefusalBesideItsButton() {
  await submit("picky", { policy: { constraints: "rack:a" } });
  await haggle("policy", "shadow", "constraint", "cel");
  const constraint = section("constraint");
  await page.setViewportSize({ width: 1200, height: 400 });
  await pressAndAnswer("Promote", constraint);
  const refusal = constraint.getByRole("alert");
  await sees(/Not promoted: .*picky/, refusal);
  assert.ok(await page.evaluate(() => scrollY > 200));
  await assertInView(refusal);
  await assertInView(constraint.getByRole("button", { name: "Promote" }));
  await look("refused");
}

/** Makes `backoff` the decline stage's shadow, and returns that shadow. */
async function shadowBackoff(max) {
  await haggle("policy", "shadow", "decline", "backoff", "--settings", JSON.stringify({ max }));
  return (await get("policies")).shadows[0];
}

async function live(stage) {
  return (await get("policies")).policies.filter((policy) => policy.stage === stage);
}

function nameOf(policy) {
  return `${policy.name}@${policy.digest.slice(0, 12)}`;
}

function assertHas(text, part) {
  assert.ok(text.includes(part), `\`${part}\` is not in:\n${text}`);
}
