import { ApiError, setKey } from "../lib/api.js";
import { h, prose } from "../lib/dom.js";
import { empty, field } from "../parts/blocks.js";

const COMMAND = "`weir keys new NAME --admin`";

/** `enter` tries the key that has been set, and opens the dashboard if it fits. */
export function signIn(refusal, enter) {
  if (refusal.code === "no_admin_key") {
    const advice = `Beyond loopback it needs an admin key, and the config has none. Make one with ${COMMAND}, add it to the config, and reload this page.`;
    return { title: "Closed", node: h("div.gate", empty("The dashboard is closed", advice)) };
  }
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const complaint = h("p.complaint", { role: "alert" });

  async function onsubmit(event) {
    event.preventDefault();
    setKey(key.value.trim());
    try {
      await enter();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      setKey("");
      complaint.replaceChildren(...prose(error.message));
      key.select();
    }
  }

  const form = h(
    "form.card.form",
    { onsubmit },
    h("h1", "Sign in"),
    h("input", { hidden: true, autocomplete: "username", value: "admin" }), // For password managers.
    field("Admin key", key),
    complaint,
    h("button.primary", "Sign in"),
    h("small", prose(`This tab keeps the key until you close it. To make one, run ${COMMAND}.`)),
  );
  return { title: "Sign in", node: h("div.gate", form) };
}
