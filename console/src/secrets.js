// Secrets. A value goes in, and never comes back.
import { call, list, may, url } from "./api.js";
import { h } from "./dom.js";
import { poll } from "./live.js";
import * as ui from "./widgets.js";

/** @param {Secret} [old] */
function askToSet(old) {
  const name = ui.input({ required: true, value: old?.name ?? "", readOnly: Boolean(old) });
  const value = ui.input({ type: "password", required: !old, autofocus: Boolean(old) });
  const hosts = ui.input({ required: true, value: old?.hosts.join(", ") ?? "" });
  const headers = ui.input({ value: old?.headers.join(", ") ?? "Authorization, X-API-Key" });
  const submit = () =>
    call("PUT", url`/secrets/${name.value}`, {
      value: value.value || undefined,
      hosts: ui.wordsIn(hosts),
      headers: ui.wordsIn(headers),
    });
  ui.ask(
    { title: old ? `Change ${old.name}` : "New secret", verb: "Save", submit },
    ui.field("Name", name),
    ui.field("Value", value, old && "Without a new value, the lists can only be narrowed."),
    ui.field("Hosts", hosts, "It goes only to these, such as api.github.com, and only over TLS."),
    ui.field("Headers", headers),
  );
}

/** @param {Secret} secret */
function cells(secret) {
  const { name, source } = secret;
  const remove = () =>
    ui.askToDelete(`Delete ${name}?`, "Requests that need it will be refused.", () =>
      call("DELETE", url`/secrets/${name}`),
    );
  const actions = [
    ui.button("Change", () => askToSet(secret), { name: `Change ${name}` }),
    ui.iconButton("trash", `Delete ${name}`, remove),
  ];
  const origin = source && h("small", {}, `${source.name}: ${source.path}`);
  return [
    h("div", "named", h("strong", {}, name), origin),
    ui.chips(secret.hosts),
    ui.chips(secret.headers),
    ui.ago(secret.updated_at),
    may("member") && h("div", "row", ...actions),
  ];
}

/** @param {View} view */
export function showSecrets(view) {
  const rows = ui.table(
    ["Secret", "Hosts", "Headers", "Changed", ""],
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
