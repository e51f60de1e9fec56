// Each stage's policies and shadow, who has signed them, and the history of changes.

import { el } from "./dom.js";
import { describeChange, describePolicies, formatCount, formatNumber, formatTime, shortDigest } from "./format.js";
import { policyWarnings, section, small, warning } from "./parts.js";
import { StageActions } from "./stage-actions.js";
import { table } from "./tables.js";

const MAX_SHADOW_FAULTS = 3;
const MAX_SHADOW_DIFFERENCES = 4;
const MAX_HISTORY_ROWS = 15;

export const policies = {
  title: () => "Policies",
  memory: (page) => new StageActions(page),
  async load(api, page) {
    const [list, history] = await Promise.all([api.get("policies"), api.get("policies/history")]);
    page.memory.noteShadows(list.shadows);
    return { list, history };
  },
  draw({ list, history }, page) {
    return [
      policyWarnings(list),
      list.stages.map((stage) => stageSection(stage, list, page.memory)),
      trustSection(list.trusted_keys),
      historySection(history),
    ];
  },
};

/** One stage's live policies, its shadow if it has one, and the buttons that change the stage. */
function stageSection(stage, list, actions) {
  const live = list.policies.filter((policy) => policy.stage === stage);
  const shadow = list.shadows.find((candidate) => candidate.stage === stage);
  return section(stage,
    table(live, {
      headings: ["Policy", "Digest", "Signer", "Cost", "Faults"],
      key: (policy) => policy.name,
      row: policyRow,
      empty: "Empty.",
    }),
    shadow && shadowReport(shadow, actions.hasChanged(shadow)),
    actions.draw({ stage, live, shadow, canRollBack: list.rollbacks.includes(stage) }));
}

function policyRow(policy) {
  const { rounds, fuel, faults, last_fault: lastFault } = policy.cost;
  return [
    nameCell(policy),
    digestCell(policy),
    signerCell(policy),
    rounds ? `${formatNumber(Math.round(fuel / rounds))} fuel a round` : "not run",
    faults ? el("span.bad", null, formatNumber(faults), small(lastFault)) : 0,
  ];
}

function nameCell(policy) {
  const hasSettings = Object.keys(policy.settings).length > 0;
  return [
    policy.name,
    policy.quarantined && el("span.bad", null, " in quarantine"),
    small(hasSettings && JSON.stringify(policy.settings)),
    policy.data && small(`data ${shortDigest(policy.data.digest)}`),
  ];
}

function digestCell(policy) {
  return [digestLabel(policy.digest), small(policy.version)];
}

/** Who vouches for a policy's component, and where the component came from. */
function signerCell({ stock, signer, untrusted, source }) {
  if (stock) return el("span.faint", null, "stock");
  if (untrusted) return [el("span.bad", null, `untrusted: ${untrusted}`), small(source)];
  return [signer ? el("span.good", null, signer) : "not checked", small(source)];
}

/** A shadow's policies, and how their decisions have differed from the live ones. */
function shadowReport(shadow, hasChanged) {
  const changed = `${formatNumber(shadow.changed)} of ${formatCount(shadow.decisions, "decision")} would change.`;
  const reworded = shadow.reworded ? ` Only the reason is reworded in ${formatNumber(shadow.reworded)} more.` : "";
  const fuel = `Fuel: ${formatNumber(shadow.shadow_fuel)}, against ${formatNumber(shadow.live_fuel)} live.`;
  const faults = Object.entries(shadow.faults).slice(0, MAX_SHADOW_FAULTS);
  return el("div.shadow", null,
    el("p", null, el("b", null, "In the shadow: "), digestLabel(shadow.digest)),
    hasChanged && warning("The shadow has changed since you opened this page."),
    table(shadow.policies, {
      headings: ["Policy", "Digest", "Signer"],
      key: (policy) => policy.name,
      row: (policy) => [nameCell(policy), digestCell(policy), signerCell(policy)],
      empty: "It has no policies.",
    }),
    el("p", null, `${changed}${reworded} ${fuel}`),
    faults.map(([fault, times]) => warning(`${fault} (${formatCount(times, "time")})`)),
    table(shadow.examples.slice(-MAX_SHADOW_DIFFERENCES).reverse(), {
      headings: ["Time", "Agent", "Live", "Shadow"],
      key: ({ time, hostname }) => `${time} ${hostname}`,
      row: ({ time, hostname, before, after }) => [formatTime(time), hostname, before, after],
      empty: "No differences so far.",
    }));
}

function trustSection(keys) {
  if (!keys) return section("Trusted keys", el("p.faint", null, "The config file has no [trust], so a policy needs no signature."));
  return section("Trusted keys", table(keys, {
    headings: ["Key", "Fingerprint"],
    key: (key) => key.name,
    row: (key) => [key.name, el("code", null, key.fingerprint)],
    empty: "None, so only stock policies can be loaded.",
  }));
}

function historySection(history) {
  const shown = history.slice(-MAX_HISTORY_ROWS).reverse();
  const earlier = history.length - shown.length;
  return section("History",
    table(shown, {
      headings: ["Time", "Who", "Change", "Now has"],
      key: (change) => `${change.time} ${describeChange(change)}`,
      row: (change) => [formatTime(change.time), change.who, describeChange(change), describePolicies(change)],
      empty: "Nothing has changed.",
    }),
    small(earlier > 0 && `\`haggle policy history\` lists ${formatCount(earlier, "earlier change")} too.`));
}

function digestLabel(digest) {
  return el("code", { title: digest }, shortDigest(digest));
}
