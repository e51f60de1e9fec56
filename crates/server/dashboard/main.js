// Routing, polling and the token.

import { el } from "./parts.js";
import { views } from "./views.js";

const $ = (selector) => document.querySelector(selector);
/** The view on show, its filters, and the answers that it was drawn from. */
let current;
let timer;
/** A list of agents that is older than this many seconds is shown with its age. */
const STALE = 5;
/** A stalled master slows an answer too, and the page should notice when it is back. */
const LONGEST_PAUSE = 10_000;

async function call(route, method = "GET") {
  const token = sessionStorage.getItem("token");
  const headers = { "haggle-user": "the dashboard", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`v1/${route}`, { method, headers });
  const [locked, wasLocked] = [response.status === 401, !$("#login").hidden];
  [$("#login").hidden, $("main").hidden] = [!locked, locked];
  if (locked && !wasLocked) $("#login input").focus();
  if (locked) throw new Error(token ? "That is not the token." : "");
  const text = await response.text();
  if (!response.ok) throw new Error(JSON.parse(text).error);
  return { text, age: Number(response.headers.get("age")) };
}

function showAge(seconds) {
  Object.assign($("#age"), { textContent: `This list is ${seconds} s old: the master has not given a newer one.`, hidden: seconds <= STALE });
}

function complain(message) {
  Object.assign($("#problem"), { textContent: message, hidden: !message });
}

/** Whatever had the keyboard keeps it. */
function draw() {
  if (!current.answers) return;
  const focused = document.activeElement.id;
  $("#view").replaceChildren(el("div", null, current.view.draw(current.answers, current)));
  document.getElementById(focused)?.focus({ preventScroll: true });
}

async function poll() {
  clearTimeout(timer);
  const [state, start] = [current, performance.now()];
  try {
    if (!state.paused && !(document.hidden && state.answers)) {
      const [status, ...replies] = await Promise.all(["status", ...state.view.routes(state.key)].map((route) => call(route)));
      if (state !== current) return;
      const texts = replies.map((reply) => reply.text);
      showAge(Math.max(...replies.map((reply) => reply.age)));
      const { subscribed, master, reason } = JSON.parse(status.text);
      Object.assign($("#link"), { textContent: subscribed ? `subscribed to ${master}` : `not subscribed: ${reason}`, className: subscribed ? "faint" : "bad" });
      complain(state.refusal);
      if (state.text !== texts.join()) state.set({ text: texts.join(), answers: texts.map((text) => JSON.parse(text)) });
    }
  } catch (error) {
    complain(error instanceof TypeError ? "The daemon does not answer." : error.message);
  }
  // A large cluster is asked less often, so that watching it costs it little.
  clearTimeout(timer);
  timer = setTimeout(poll, Math.min(LONGEST_PAUSE, Math.max(1000, 10 * (performance.now() - start))));
}

function route() {
  const [, name, key] = location.hash.match(/^#([a-z]+)(?:\/(.+))?$/) ?? [];
  const title = views.has(name) ? name : "overview";
  const view = (key && views.get(title).detail) || views.get(title);
  const state = (current = {
    view,
    key: key && decodeURIComponent(key),
    set(changes) {
      Object.assign(state, changes);
      draw();
    },
    async post(to) {
      state.refusal = await call(to, "POST").then(() => "", (error) => error.message);
      poll();
    },
  });
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${title}` ? "page" : null;
  $("h1").textContent = state.key ?? title[0].toUpperCase() + title.slice(1);
  document.title = `${$("h1").textContent} · haggle`;
  const control = (label, input) => el("label", null, `${label} `, input);
  $("#controls").replaceChildren(...[
    view.filter && control("Filter", el("input", { type: "search", placeholder: view.filter, oninput: (it) => state.set({ filter: it.target.value, page: 0 }) })),
    view.choices && control("Outcome", el("select", { onchange: (it) => state.set({ choice: it.target.value, page: 0 }) }, el("option", { value: "" }, "any"), view.choices.map((it) => el("option", null, it)))),
    view.pausable && control("Pause", el("input", { type: "checkbox", onchange: (it) => state.set({ paused: it.target.checked }) })),
  ].filter(Boolean));
  $("#view").replaceChildren();
  showAge(0);
  poll();
}

$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("#login input").value.trim().replace(/[^!-~]/g, "?"));
  poll();
};
addEventListener("hashchange", () => {
  route();
  $("h1").focus();
});
route();
