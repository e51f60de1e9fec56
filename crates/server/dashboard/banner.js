// Says how far what is shown can be trusted: in the header, in the banner that stays at the top of the window, and
// in the note on a page that is not being refreshed.

import { formatDuration, formatSentence } from "./format.js";

/** The daemon counts as not answering once a poll of its status has taken this long. */
const STATUS_OVERDUE_MS = 3000;
/** The same for a view's data, for which the daemon may itself wait 3 s on the master. */
const VIEW_OVERDUE_MS = 6000;
/** The master counts as not answering once its last list of agents is older than this. */
const MAX_FRESH_AGE_SECONDS = 5;
/** A refresh that a click has held up for less than this is not worth a note. */
const MIN_HELD_AGE_MS = 2500;

const $ = (selector) => document.querySelector(selector);

/**
 * What is wrong with the daemon or the master, as `{ summary, message, isMaster }`, or null if nothing is known
 * to be. `health` is the `Poller` of the daemon's status and overview.
 */
export function outage(health) {
  const { data, error } = health;
  if (error?.status === null || health.pendingMs > STATUS_OVERDUE_MS) {
    return { summary: "no answer from the daemon", message: "The daemon does not answer." };
  }
  if (error) return { summary: "no status from the daemon", message: formatSentence(error.message) };
  if (!data) return null;

  const { status, overview } = data;
  if (!status.subscribed) {
    const message = `haggle has no connection to the master: ${status.reason}`;
    return { summary: "not subscribed", message: formatSentence(message), isMaster: true };
  }
  if (overview.cluster?.age_seconds > MAX_FRESH_AGE_SECONDS) {
    return { summary: `no answer from ${status.master}`, message: "The master does not answer.", isMaster: true };
  }
  return null;
}

/** Shows the state of the daemon and the master, and the age of the data on `page` if it is not current. */
export function showFreshness(health, page) {
  const trouble = outage(health);
  const viewProblem = viewProblemOf(page);
  const problem = trouble?.message ?? viewProblem;
  const isPageStale = Boolean(viewProblem || (trouble && !trouble.isMaster));
  const age = isPageStale ? pageAgeNote(page) : masterAgeNote(health, page, trouble);

  showBanner(problem, age);
  $("#view").classList.toggle("stale", Boolean(problem || age));
  showText($("#subscription"), trouble?.summary ?? (health.data && `subscribed to ${health.data.status.master}`));
  $("#subscription").className = trouble ? "bad" : "faint";
  showText($("#held"), !isPageStale && heldNote(page));
}

/** Clears what is said of the daemon while it asks for a token, and says if it has refused one. */
export function showSignedOut(isTokenRefused) {
  showBanner(isTokenRefused && "That is not the token.", null);
  showText($("#subscription"), null);
  showText($("#held"), null);
}

/** Why the page's own data is not coming, if it is not. */
function viewProblemOf({ poller, isUnavailable }) {
  const { error } = poller;
  // A 401 leads to the form that asks for a token.
  if (error && error.status !== 401 && !isUnavailable) {
    return formatSentence(`this page cannot be refreshed: ${error.message}`);
  }
  if (poller.pendingMs > VIEW_OVERDUE_MS) return "The daemon is slow to answer for this page.";
  return null;
}

function pageAgeNote({ drawnDataTime }) {
  return drawnDataTime && `What is shown is ${formatDuration((Date.now() - drawnDataTime) / 1000)} old.`;
}

/** How old the master's part of the data is, if the daemon answers and the master does not. */
function masterAgeNote(health, { view, poller }, trouble) {
  const listAge = poller.data && view.listAge?.(poller.data);
  if (listAge > MAX_FRESH_AGE_SECONDS) return `This list is ${listAge} s old: the master has not given a newer one.`;
  const cluster = health.data?.overview.cluster;
  return trouble && cluster && `What is shown of agents and tasks is ${formatDuration(cluster.age_seconds)} old.`;
}

function heldNote(page) {
  if (!page.drawnDataTime) return null;
  if (page.isPaused) return `Paused. ${pageAgeNote(page)}`;
  const isHeldLong = page.isHeld && Date.now() - page.drawnDataTime > MIN_HELD_AGE_MS;
  if (isHeldLong) return `Not refreshed while you select text. ${pageAgeNote(page)}`;
  return null;
}

function showBanner(problem, age) {
  showText($("#problem"), problem);
  showText($("#age"), age);
  $("#banner").hidden = !problem && !age;
}

/** Shows `text` in `element`, or hides the element if there is none. The same text is not announced again. */
function showText(element, text) {
  if (element.textContent !== (text || "")) element.textContent = text || "";
  element.hidden = !text;
}
