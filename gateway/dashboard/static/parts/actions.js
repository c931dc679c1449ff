// Buttons that do one thing and then say how it went.

import { ApiError } from "../lib/api.js";
import { h } from "../lib/dom.js";

/** The place where a button says what went wrong. */
export const complaintLine = () => h("p.complaint", { role: "status" });

/** `act` resolves to the button's label until it is left. If it fails, `complaint` says why. */
export function action(label, act, complaint, selector = "button.plain") {
  async function onclick() {
    complaint.replaceChildren();
    try {
      button.textContent = await act();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      complaint.replaceChildren(error.message);
    }
  }
  function reset() {
    button.textContent = label;
  }
  const button = h(selector, { type: "button", onclick, onblur: reset, onpointerleave: reset }, label);
  return button;
}

/** Browsers give `navigator.clipboard` only to HTTPS and to localhost, but this way works on a plain address too. */
export function copy(text) {
  function fill(event) {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new ApiError("The browser did not allow the copy. Please press the button again.");
  return "Copied";
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return "Saved";
}
