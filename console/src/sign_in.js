// Gets a key from this tab's storage, from a link of `space console`, or from the user.
import { call, session, url } from "./api.js";
import { fill, h } from "./dom.js";
import { field, input, messageOf, whileBusy } from "./widgets.js";

const LINK = "#key=";

export const hasLink = () => location.hash.startsWith(LINK);

export const logo = () =>
  h("div", "logo", h("img", { src: "/console/logo.svg", alt: "" }), "space");

/** @param {string} key @returns {Promise<Caller>} */
function identify(key) {
  session.key = key;
  return call("GET", "/whoami");
}

/** @param {HTMLElement} root @returns {Promise<Caller>} */
export async function signIn(root) {
  const linked = hasLink() ? location.hash.slice(LINK.length) : "";
  if (linked) history.replaceState(null, "", "/");
  const known = linked || sessionStorage.getItem("key");
  const failure = h("p", { className: "banner", role: "alert", hidden: true });
  /** @param {unknown} error */
  const fail = (error) => {
    Object.assign(failure, { textContent: messageOf(error), hidden: false });
    return undefined;
  };
  const caller = known ? await identify(known).catch(fail) : undefined;
  if (caller && !linked) return caller;

  // Any page can link here with a key of its own, so the user sees whose it is first.
  const typed = input({ type: "password", required: true, placeholder: "spk_…" });
  const accept = h("button", "primary", caller ? "Continue" : "Sign in");
  const question = caller
    ? [
        h("h1", {}, "Sign in to ", caller.org.name),
        h("p", "muted", `As ${caller.key.role}, with the key ${caller.key.name}.`),
      ]
    : [
        h("h1", {}, "Sign in"),
        h("p", "muted", "Run ", h("code", {}, "space console"), " for a link, or paste a key."),
        field("API key", typed),
      ];
  const form = h("form", "card sign-in", logo(), ...question, failure, accept);
  fill(root, form);
  (caller ? accept : typed).focus();
  const reload = () => hasLink() && location.reload();
  addEventListener("hashchange", reload);
  return new Promise((resolve) => {
    const enter = async () => {
      const entered = caller ?? (await identify(typed.value.trim()));
      sessionStorage.setItem("key", session.key);
      sessionStorage.setItem("linked", caller ? "yes" : "");
      removeEventListener("hashchange", reload);
      resolve(entered);
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      whileBusy(accept, enter, fail);
    };
  });
}

/** A key that `space console` made for a link is revoked, as the link is in the history. */
export async function signOut() {
  const name = session.caller?.key.name ?? "";
  const revoke = sessionStorage.getItem("linked") && name.startsWith("console-");
  sessionStorage.clear();
  if (revoke) await call("DELETE", url`/api-keys/${name}`);
  location.replace("/");
}
