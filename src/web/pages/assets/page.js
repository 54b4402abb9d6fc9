// @ts-check
// Every page works without this. It adds copy buttons and keeps the parts marked data-live up to date.
"use strict";

/** @param {ParentNode} root @returns {void} */
function showCopyButtons(root) {
  if (!navigator.clipboard) return;
  for (const button of root.querySelectorAll("[data-copy]")) button.removeAttribute("hidden");
}

/** @param {MouseEvent} event @returns {Promise<void>} */
async function copy(event) {
  const button = event.target;
  if (!(button instanceof HTMLElement) || button.dataset.copy === undefined) return;
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Copy by hand";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/** A part that someone is using must not be swapped under their hands.
 * @param {Element} part @returns {boolean} */
function isInUse(part) {
  const selection = getSelection();
  const isSelected = selection !== null && !selection.isCollapsed && part.contains(selection.anchorNode);
  return isSelected || part.querySelector(":focus-visible, tr:hover") !== null;
}

/** @param {string} url @returns {Promise<boolean>} whether to go on refreshing */
async function refresh(url) {
  const response = await fetch(url, { redirect: "manual" });
  if (!response.ok) return response.status >= 500;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  showCopyButtons(fresh);
  for (const part of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(part.id);
    if (replacement && !replacement.isEqualNode(part) && !isInUse(part)) part.replaceWith(replacement);
  }
  return true;
}

/** @param {string} url @returns {Promise<void>} */
async function keepFresh(url) {
  for (let goOn = true; goOn; ) {
    const waitMs = document.querySelector("[data-live=fast]") ? 1000 : 4000;
    await new Promise((resolve) => setTimeout(resolve, waitMs));
    if (!document.hidden) goOn = await refresh(url).catch(() => true);
  }
}

showCopyButtons(document);
document.addEventListener("click", copy);
const refreshUrl = document.body.dataset.refresh;
if (refreshUrl && document.querySelector("[data-live]")) void keepFresh(refreshUrl);
