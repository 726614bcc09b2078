// The organisation's API keys. They are not polled: each listing is an entry of the audit log.
import { call, list, may, session, url } from "./api.js";
import { h } from "./dom.js";
import { relative } from "./format.js";
import { poll } from "./live.js";
import * as ui from "./widgets.js";

/** @param {string} name @param {string} value */
function reveal(name, value) {
  const text = ui.input({ value, readOnly: true, className: "mono", onfocus: () => text.select() });
  const field = ui.field("Key", text, "Copy it now. It is not shown again.");
  ui.ask({ title: `${name} is ready`, verb: "Done" }, field);
}

/** @param {View} view */
export function showKeys(view) {
  const own = session.caller?.key;
  /** @returns {Promise<void>} */
  const load = async () => rows.show(await list("/api-keys"));

  function askToCreate() {
    const name = ui.input({ required: true });
    const roles = /** @type {Role[]} */ (["viewer", "member", "admin", "operator"]);
    const role = ui.select(roles.filter(may), "member");
    const life = ui.input({ placeholder: "Such as 12h or 90d" });
    async function submit() {
      const body = { name: name.value, role: role.value, expires_in: life.value || undefined };
      const { key } = await call("POST", "/api-keys", body);
      reveal(name.value, key);
      await load();
    }
    const limit = own?.expires_at
      ? `No later than your own key, which expires ${relative(own.expires_at)}.`
      : "If empty, it never expires.";
    ui.ask(
      { title: "New key", verb: "Create", submit },
      ui.field("Name", name, "Lower-case letters, digits, _ and -."),
      ui.field("Role", role),
      ui.field("Expires in", life, limit),
    );
  }

  /** @param {ApiKey} key */
  function cells({ name, role, created_at, expires_at }) {
    const revoke = () => call("DELETE", url`/api-keys/${name}`).then(load);
    const ask = () => ui.askToDelete(`Revoke ${name}?`, "It stops working.", revoke, "Revoke");
    const expired = expires_at && Date.parse(expires_at) < Date.now();
    const yours = name === own?.name && h("small", {}, "You are signed in with this");
    return [
      h("div", "named", h("strong", {}, name), yours),
      ui.chips([role]),
      ui.ago(created_at),
      expired ? ui.badge("expired") : expires_at ? ui.ago(expires_at) : "never",
      ui.iconButton("trash", `Revoke ${name}`, ask),
    ];
  }

  const rows = ui.table(["Key", "Role", "Created", "Expires", ""], cells, ui.empty("No keys", ""));
  const create = ui.button("New key", askToCreate, { icon: "plus", kind: "primary" });
  view.root.append(
    ui.heading("Keys", "For the API, the command line, MCP and this console.", create),
    h("div", "card", rows.element),
  );
  poll(view, () => load().then(() => true));
}
