// The buttons that promote a stage's shadow and roll a stage back, with their dialogs and their outcomes.

import { Reader, post } from "./api.js";
import { el } from "./dom.js";
import { describePolicy, formatSentence, shortDigest } from "./format.js";

const CHECK_TIMEOUT_MS = 10_000;

export class StageActions {
  #page;
  /** By stage, the digest of the first shadow that the page showed. */
  #firstShadows = new Map();
  /** By stage, what came of the user's last action: `{ text, isPending, hasFailed }`. */
  #outcomes = new Map();

  constructor(page) {
    this.#page = page;
  }

  noteShadows(shadows) {
    for (const { stage, digest } of shadows) {
      if (!this.#firstShadows.has(stage)) this.#firstShadows.set(stage, digest);
    }
  }

  /** Whether `shadow` has replaced one that the user may have reviewed on this page. */
  hasChanged(shadow) {
    const first = this.#firstShadows.get(shadow.stage);
    return first !== undefined && first !== shadow.digest;
  }

  /** A stage's buttons, and beside them the outcome of the last one that was pressed. */
  draw({ stage, live, shadow, canRollBack }) {
    const outcome = this.#outcomes.get(stage);
    const isPending = Boolean(outcome?.isPending);
    const button = (label, id, onclick) => {
      return el("button", { id, ariaDisabled: isPending, onclick: isPending ? null : onclick }, label);
    };
    return el("div.row.actions", { id: `actions-${stage}` },
      shadow && button("Promote", `promote-${stage}`, () => this.#promote(shadow, live)),
      canRollBack && button("Roll back", `rollback-${stage}`, () => this.#rollBack(stage, live)),
      outcome && (outcome.hasFailed ? el("p.bad", { role: "alert" }, outcome.text) : el("p", { role: "status" }, outcome.text)));
  }

  #promote(shadow, live) {
    const { stage, digest } = shadow;
    const question = [
      `Promote the ${stage} stage's shadow ${shortDigest(digest)}?`,
      this.hasChanged(shadow) && "The shadow has changed since you opened this page.",
      `These go live:\n${listPolicies(shadow.policies)}`,
      `They replace:\n${listPolicies(live)}`,
    ];
    if (!confirm(question.filter(Boolean).join("\n\n"))) return;

    this.#run(stage, "promoted", async () => {
      // With the digest, the daemon refuses any shadow but the one that the dialog named.
      const list = await post(`policies/${stage}/promote`, { digest });
      this.#firstShadows.delete(stage);
      return list;
    });
  }

  #rollBack(stage, live) {
    const question = [
      `Roll back the ${stage} stage?`,
      `These are taken out of service:\n${listPolicies(live)}`,
      "The policies that the stage had before them go live.",
    ];
    if (!confirm(question.join("\n\n"))) return;

    this.#run(stage, "rolled back", async () => {
      // A rollback takes no digest, and the stage may have changed while the dialog was open.
      const list = await new Reader(AbortSignal.timeout(CHECK_TIMEOUT_MS)).get("policies");
      if (listPolicies(livePolicies(list, stage)) !== listPolicies(live)) {
        throw new Error("the stage's policies have changed since the dialog named them");
      }
      return post(`policies/${stage}/rollback`, {});
    });
  }

  /** Runs `change`, which returns the policies afterwards, and shows its outcome. `done` is its past participle. */
  async #run(stage, done, change) {
    this.#show(stage, { text: "Waiting for the daemon…", isPending: true });
    try {
      const list = await change();
      const names = livePolicies(list, stage).map(describePolicy).join(", ") || "nothing";
      this.#show(stage, { text: `${formatSentence(done)} The stage now has ${names}.` });
    } catch (error) {
      const text = error.status === null
        ? `The daemon did not answer. The history will show whether the stage was ${done}.`
        : formatSentence(`not ${done}: ${error.message}`);
      this.#show(stage, { text, hasFailed: true });
    }
    this.#page.refresh();
  }

  #show(stage, outcome) {
    this.#outcomes.set(stage, outcome);
    this.#page.draw();
    document.getElementById(`actions-${stage}`)?.scrollIntoView({ block: "nearest" });
  }
}

function livePolicies(list, stage) {
  return list.policies.filter((policy) => policy.stage === stage);
}

/** The policies for a dialog, one on each line. */
function listPolicies(policies) {
  return policies.map((policy) => `  ${describePolicy(policy)}`).join("\n") || "  nothing";
}
