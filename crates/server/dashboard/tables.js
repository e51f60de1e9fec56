// Tables, and their filters and pages.

import { el } from "./dom.js";
import { formatNumber } from "./format.js";

export const ROWS_PER_PAGE = 50;

/**
 * A table of `items`, or the text `empty` if there are none. `row` gives an item's cells, and `key` the text that
 * identifies its row from one redraw to the next. A column whose heading is falsy is left out.
 */
export function table(items, { headings, key, row, empty }) {
  if (!items.length) return el("p.faint", null, empty);
  // On a narrow screen, each cell shows its heading from `data-label`.
  const cell = (content, column) => {
    const label = headings[column];
    return label && el("td", { key: label, attributes: { "data-label": label } }, el("div", null, content));
  };
  return el("table", null,
    el("thead", null, el("tr", null, headings.map((heading) => heading && el("th", { scope: "col" }, heading)))),
    el("tbody", null, items.map((item) => el("tr", { key: key(item) }, row(item).map(cell)))));
}

/** Like `table`, but one page at a time, so that thousands of items cost no more to draw than fifty. */
export function pagedTable(page, items, options) {
  const offset = pageOffset(page.params, items.length);
  return [table(items.slice(offset, offset + ROWS_PER_PAGE), options), pager(page, offset, items.length)];
}

/** Like `pagedTable`, of the items that `isChosen` accepts and whose `searchText` has every word of the filter. */
export function filteredTable(page, items, { searchText, isChosen = () => true, ...options }) {
  const words = (page.params.filter ?? "").toLowerCase().split(" ").filter(Boolean);
  const matches = (item) => isChosen(item) && words.every((word) => searchText(item).toLowerCase().includes(word));
  const empty = items.length ? "Nothing matches the filter." : options.empty;
  return pagedTable(page, items.filter(matches), { ...options, empty });
}

/** The index of the first row on the page that `params` ask for, or on the last page if `total` rows end before it. */
export function pageOffset(params, total = Number.MAX_SAFE_INTEGER) {
  const requested = Number.parseInt(params.page, 10) || 1;
  const number = Math.max(1, Math.min(requested, Math.ceil(total / ROWS_PER_PAGE)));
  return (number - 1) * ROWS_PER_PAGE;
}

/** The buttons that go to the previous and the next page, or nothing if all `total` rows fit on one. */
export function pager(page, offset, total) {
  if (total <= ROWS_PER_PAGE) return null;
  const button = (label, targetOffset) => {
    const exists = targetOffset >= 0 && targetOffset < total;
    const onclick = () => page.setParams({ page: targetOffset && 1 + targetOffset / ROWS_PER_PAGE });
    // A button that is `disabled` would lose the focus.
    return el("button", { id: label, ariaDisabled: !exists, onclick: exists ? onclick : null }, label);
  };
  const end = Math.min(total, offset + ROWS_PER_PAGE);
  return el("div.row", null,
    button("Previous", offset - ROWS_PER_PAGE),
    `${formatNumber(offset + 1)} to ${formatNumber(end)} of ${formatNumber(total)}`,
    button("Next", offset + ROWS_PER_PAGE));
}
