// Keeps an open page up to date, and copies commands. Everything else works without a script.
"use strict";

const SHORTEST_PAUSE_MS = 5000;
const LONGEST_PAUSE_MS = 60000;
const PAUSE_PER_WORK = 5; // a page that is slow to make is asked for less often
const view = () => document.getElementById("view");

let isPaused = false;
let isFetching = false;
let timer;

function showButtons() {
  for (const button of view().querySelectorAll("button.copy")) button.hidden = false;
  const pause = document.getElementById("pause");
  pause.hidden = !("live" in view().dataset);
  pause.textContent = isPaused ? "Paused" : "Pause";
  pause.setAttribute("aria-pressed", isPaused);
}

function showOffline(isOffline) {
  document.getElementById("offline").hidden = !isOffline;
  view().classList.toggle("outdated", isOffline);
}

// The reader keeps what they have opened, scrolled to and focused.
function replaceView(fresh) {
  const old = view();
  const focused = document.activeElement;
  const twin = (element, selector) => {
    const identity = (each) => each.closest("[id]").id + (each.getAttribute("href") ?? "");
    const alike = (root) => [...root.querySelectorAll(selector)].filter((each) => identity(each) === identity(element));
    return alike(fresh)[alike(old).indexOf(element)];
  };
  for (const details of old.querySelectorAll("details")) twin(details, "details")?.toggleAttribute("open", details.open);
  const scrolled = [...old.querySelectorAll("pre, .scrolled")].filter((each) => each.scrollTop);
  const positions = scrolled.map((each) => [twin(each, "pre, .scrolled"), each.scrollTop]);
  const next = old.contains(focused) ? twin(focused, focused.localName) ?? fresh : null;
  old.replaceWith(fresh);
  showButtons();
  for (const [element, top] of positions) element?.scrollTo(0, top);
  next?.focus({ preventScroll: true });
}

async function refresh() {
  if (isFetching || isPaused || !("live" in view().dataset)) return;
  isFetching = true;
  const started = performance.now();
  const overdue = setTimeout(showOffline, LONGEST_PAUSE_MS, true);
  try {
    const response = await fetch(location.href);
    if (response.status === 401) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("view");
    const selection = getSelection();
    const isSelecting = !selection.isCollapsed && view().contains(selection.anchorNode);
    if (fresh && !isPaused && !isSelecting) {
      document.title = page.title;
      replaceView(fresh);
    }
    view().classList.toggle("selecting", isSelecting);
    showOffline(!fresh);
  } catch {
    showOffline(true);
  } finally {
    clearTimeout(overdue);
    isFetching = false;
  }
  refreshLater(performance.now() - started);
}

function refreshLater(workMs) {
  clearTimeout(timer);
  const pauseMs = Math.min(Math.max(SHORTEST_PAUSE_MS, workMs * PAUSE_PER_WORK), LONGEST_PAUSE_MS);
  timer = setTimeout(refresh, document.hidden ? LONGEST_PAUSE_MS : pauseMs);
}

// A page that another host serves without TLS has no `navigator.clipboard`.
function copy(button) {
  getSelection().selectAllChildren(button.parentElement.querySelector("pre"));
  if (!document.execCommand("copy")) return;
  getSelection().removeAllRanges();
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("button.copy")) copy(target);
  if (target.id !== "pause") return;
  isPaused = !isPaused;
  showButtons();
  refresh();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  const query = document.getElementById("query");
  if (query) query.focus();
  else location.assign(`${document.getElementById("to-search").href}#query`);
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());

showButtons();
refreshLater(performance.now());
