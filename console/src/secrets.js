// Secrets. A value goes in, and never comes back.
import { call, hasStatus, list, may, request, tagOf, url } from "./api.js";
import { h } from "./dom.js";
import { poll } from "./live.js";
import * as ui from "./widgets.js";

/** It replaces `old` only as it was at `tag`, and otherwise nothing. @param {Secret} [old] */
function askToSet(old, tag = "") {
  const name = ui.input({ required: true, value: old?.name ?? "", readOnly: Boolean(old) });
  const value = ui.input({ type: "password", required: !old, autofocus: Boolean(old) });
  const hosts = ui.input({ required: true, value: old?.hosts.join(", ") ?? "" });
  const headers = ui.input({ value: old?.headers.join(", ") ?? "Authorization, X-API-Key, vendor-keys" });
  async function submit() {
    const lists = { hosts: ui.wordsIn(hosts), headers: ui.wordsIn(headers) };
    await request("PUT", url`/secrets/${name.value}`, {
      json: { value: value.value || undefined, ...lists },
      headers: { [old ? "If-Match" : "If-None-Match"]: old ? tag : "*" },
    }).catch((error) => {
      if (!hasStatus(error, 412)) throw error;
      const cause = old
        ? `Someone has changed or deleted ${old.name} since you opened this.`
        : `There is a secret ${name.value} already. Choose another name, or use its Change button.`;
      throw new Error(`${cause} Nothing was saved.`);
    });
  }
  ui.ask(
    { title: old ? `Change ${old.name}` : "New secret", verb: "Save", submit },
    ui.field("Name", name),
    // A value typed here would replace a whole credential of another kind.
    (old?.kind ?? "value") === "value" &&
      ui.field("Value", value, old && "Without a new value, the lists can only be narrowed."),
    ui.field("Hosts", hosts, "It goes only to these, such as api.github.com, and only over TLS."),
    ui.field("Headers", headers),
  );
}

/** @param {string} name */
async function askToChange(name) {
  const response = await request("GET", url`/secrets/${name}`);
  askToSet(await response.json(), tagOf(response));
}

/** @param {Secret} secret */
function cells(secret) {
  const { name, source, kind } = secret;
  const remove = () =>
    ui.askToDelete(`Delete ${name}?`, "Requests that need it will be refused.", () =>
      call("DELETE", url`/secrets/${name}`),
    );
  const actions = [
    ui.button("Change", () => askToChange(name), { name: `Change ${name}` }),
    ui.iconButton("trash", `Delete ${name}`, remove),
  ];
  const about = source ? `${source.name}: ${source.path}` : kind.replaceAll("_", " ");
  const origin = about !== "value" && h("small", {}, about);
  const { query = [], paths = [], fields = [] } = secret;
  const elsewhere = [...query.map((each) => `?${each}`), ...paths, ...fields.map((each) => `.${each}`)];
  return [
    h("div", "named", h("strong", {}, name), origin),
    ui.chips(secret.hosts),
    ui.chips([...secret.headers, ...elsewhere]),
    ui.ago(secret.updated_at),
    may("member") && h("div", "row", ...actions),
  ];
}

/** @param {View} view */
export function showSecrets(view) {
  const rows = ui.table(
    ["Secret", "Hosts", "Goes in", "Changed", ""],
    cells,
    ui.empty("No secrets", "Add one, and sandboxes can use it without being able to read it."),
  );
  const create = ui.button("New secret", () => askToSet(), { icon: "plus", kind: "primary" });
  const about = "The gateway adds them to requests. No sandbox ever holds a value.";
  view.root.append(
    ui.heading("Secrets", about, may("member") && create),
    h("div", "card", rows.element),
  );
  poll(view, async () => rows.show(await list("/secrets")));
}
