// Keeps a page current without reloading it. Only what has changed is replaced, so typing, the focus, open folds and
// the scroll position all stay. When a refresh fails, the page says so until one succeeds.
"use strict";
const notice = document.getElementById("not-current");
const waitMs = 1000 * Number(notice.dataset.seconds);
const LONGEST_ANSWER_MS = 15000;
let timer;
let wasUsed = false;

// Two nodes with the same key are the same thing at two times. A row goes by its first link, and so by its patient.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const rowLink = node.matches("tr") ? node.querySelector("a")?.getAttribute("href") : null;
  const name = node.id || rowLink || node.getAttribute("href") || node.getAttribute("name");
  return `${node.nodeName} ${name ?? (node.matches("details") ? node.firstElementChild?.textContent : "")}`;
}

function updateAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  updateAttributes(shown, fresh);
  const unmatched = new Map();
  for (const child of shown.childNodes) {
    if (!unmatched.has(keyOf(child))) unmatched.set(keyOf(child), []);
    unmatched.get(keyOf(child)).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = unmatched.get(keyOf(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const gone of [...unmatched.values()].flat()) gone.remove();
  wanted.forEach((child, place) => {
    if (shown.childNodes[place] !== child) shown.insertBefore(child, shown.childNodes[place] ?? null);
  });
}

// A row that moves to another section is made anew, so its link and its folds are found again by this name.
function nameOf(element) {
  return `${keyOf(element.closest("tr") ?? document.body)} ${keyOf(element)}`;
}

function show(fresh) {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const focused = document.activeElement;
  const focusedName = nameOf(focused);
  const folds = new Map(all("tr details").map((fold) => [nameOf(fold), fold.open]));
  for (const part of ["main", "footer"]) update(document.querySelector(part), fresh.querySelector(part));
  for (const fold of all("tr details")) fold.open = folds.get(nameOf(fold)) ?? fold.open;
  if (document.activeElement !== focused) {
    const again = focused.isConnected ? focused : all("a, summary").find((each) => nameOf(each) === focusedName);
    again?.focus({ preventScroll: true });
  }
}

// Returns why the page could not be refreshed, or an empty text if it has been.
async function refreshOnce() {
  // A refresh keeps the session alive only if somebody has used the page since the last one.
  const headers = wasUsed ? {} : { "Febris-Unattended": "1" };
  wasUsed = false;
  try {
    const signal = AbortSignal.timeout(LONGEST_ANSWER_MS);
    const response = await fetch(location.href, { headers, redirect: "manual", signal });
    // A session that has ended must not leave patients on the screen. The reload shows the sign-in page.
    if (response.status === 401 && document.querySelector("header .account")) location.reload();
    if (response.type === "opaqueredirect" || [401, 403].includes(response.status)) return "Your sign-in has lapsed.";
    if (response.status === 404) return "What it shows is no longer at this address.";
    if (!response.ok) return "Febris failed to refresh it.";
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    // A proxy may answer with a sign-in page of its own.
    if (!fresh.getElementById(notice.id)) return "Your sign-in may have lapsed.";
    show(fresh);
    return "";
  } catch {
    return "Febris cannot be reached.";
  }
}

async function refresh() {
  clearTimeout(timer);
  timer = undefined;
  const failure = await refreshOnce();
  const words = `This page is out of date. ${failure} It is as of ${document.getElementById("as-of").textContent}.`;
  if (failure && notice.firstElementChild.textContent !== words) notice.firstElementChild.textContent = words;
  notice.hidden = !failure;
  timer = setTimeout(refresh, waitMs);
}

timer = setTimeout(refresh, waitMs);
for (const type of ["pointerdown", "keydown", "wheel"]) {
  document.addEventListener(type, () => (wasUsed = true), { passive: true });
}
// A browser slows the timers of a hidden tab, and a computer that sleeps stops them.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && timer !== undefined) refresh();
});
