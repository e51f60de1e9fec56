// The controls that go above a view. Each is a function that makes its element for a `Page`, and sets one of the
// page's params. They are made once for each page, so a redraw does not disturb typing.

import { el } from "./dom.js";

/** A search box, whose words are in the param `filter`. */
export function filterControl(placeholder) {
  return (page) => {
    const oninput = (event) => page.setParams({ filter: event.target.value, page: "" });
    const value = page.params.filter ?? "";
    return labelled("Filter", el("input", { id: "filter", type: "search", placeholder, value, oninput }));
  };
}

/** A choice of one of `choices`, or of none. */
export function choiceControl(label, param, choices) {
  return (page) => {
    const onchange = (event) => page.setParams({ [param]: event.target.value, page: "" });
    const options = choices.map((choice) => el("option", { selected: choice === page.params[param] }, choice));
    return labelled(label, el("select", { id: param, onchange }, el("option", { value: "" }, "any"), options));
  };
}

/** A checkbox that stops the page from refreshing. */
export function pauseControl(page) {
  const onchange = (event) => page.setParams({ paused: event.target.checked ? "yes" : "" });
  return labelled("Pause", el("input", { id: "paused", type: "checkbox", checked: page.isPaused, onchange }));
}

function labelled(label, input) {
  return el("label", null, `${label} `, input);
}
