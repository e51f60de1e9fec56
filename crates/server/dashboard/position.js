// Remembers the scroll position and the focus of each entry in the browser's history. The browser cannot restore
// them itself, since a view is empty until its data has come.

history.scrollRestoration = "manual";

/** An id for the current entry of the history, which lasts through a reload. */
export function historyEntryId() {
  if (!history.state) history.replaceState({ id: `${Date.now()}-${history.length}` }, "");
  return history.state.id;
}

export function savePosition(entryId) {
  const selector = selectorOf(document.activeElement);
  const index = selector && [...document.querySelectorAll(selector)].indexOf(document.activeElement);
  sessionStorage.setItem(`position ${entryId}`, JSON.stringify({ scrollY, selector, index }));
}

/** Restores what was saved for the entry. Nothing has been saved for one that is visited for the first time. */
export function restorePosition(entryId) {
  const saved = JSON.parse(sessionStorage.getItem(`position ${entryId}`));
  if (!saved) return;
  scrollTo(0, saved.scrollY);
  // The user may have moved the focus while the view was loading.
  const isFocusUnmoved = document.activeElement.matches("body, h1");
  if (saved.selector && isFocusUnmoved) {
    document.querySelectorAll(saved.selector)[saved.index]?.focus({ preventScroll: true });
  }
}

function selectorOf(element) {
  if (element.id) return `#${CSS.escape(element.id)}`;
  if (element.matches("a")) return `a[href="${CSS.escape(element.getAttribute("href"))}"]`;
  return null;
}
