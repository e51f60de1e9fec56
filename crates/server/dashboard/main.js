// The dashboard's entry point. It shows the view that the URL's fragment names, watches the daemon's health, and
// asks for a token if the daemon wants one.

import { forgetToken, hasToken, setToken } from "./api.js";
import { outage, showFreshness, showSignedOut } from "./banner.js";
import { Page } from "./page.js";
import { Poller } from "./poller.js";
import { parseRoute } from "./route.js";
import { findView } from "./views.js";

/** How often the banner is brought up to date, since data grows old without any event. */
const BANNER_INTERVAL_MS = 500;

const $ = (selector) => document.querySelector(selector);

/** Polls apart from the view, so that a view whose data is slow or paused does not delay a warning. */
const health = new Poller(loadHealth, showState, { maxDelayMs: 1000 });
/** The `Page` that is shown. */
let page;
let hadOutage = false;

async function loadHealth(api) {
  const [status, overview] = await Promise.all([api.get("status"), api.get("overview")]);
  return { status, overview };
}

function navigate() {
  page?.close();
  const route = parseRoute(location.hash);
  const view = findView(route);
  page = new Page(view, route, showState);

  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${view.tab ?? route.name}` ? "page" : null;
  }
  const heading = view.title(page);
  $("h1").textContent = heading;
  document.title = `${heading} · haggle`;
  page.open();
  showState();
}

/** Shows either the form that asks for a token, or the view with any warnings about it. */
function showState() {
  const needsToken = health.error?.status === 401;
  const wasAsking = !$("#login").hidden;
  $("#login").hidden = !needsToken;
  $("main").hidden = needsToken;
  $("#sign-out").hidden = needsToken || !hasToken();
  if (needsToken) {
    if (!wasAsking) $("#login input").focus();
    const isChecking = health.pendingMs > 0;
    showSignedOut(hasToken() && !isChecking);
    return;
  }

  // The page's own poll may have stopped, be stuck on a dead connection, or be waiting out a long delay.
  const hasOutage = outage(health) !== null;
  if (wasAsking || (hadOutage && !hasOutage)) page.refresh();
  hadOutage = hasOutage;
  showFreshness(health, page);
}

$("#login").onsubmit = (event) => {
  event.preventDefault();
  setToken($("#login input").value);
  health.start();
};
$("#sign-out").onclick = () => {
  forgetToken();
  location.reload();
};
addEventListener("hashchange", () => {
  navigate();
  scrollTo(0, 0);
  $("h1").focus();
});
addEventListener("pagehide", () => page.savePosition());
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  health.start();
  page.refresh();
});

navigate();
health.start();
setInterval(showState, BANNER_INTERVAL_MS);
