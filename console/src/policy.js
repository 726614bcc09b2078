// Reads and edits network policies.
import { request, url } from "./api.js";

const ADDRESS = /^[\d.]+$|:/;
const NAME = /^[\w-]+(\.[\w-]+)*$/;

/** @param {string} host A name, a wildcard, an address or a range. @returns {Destination} */
export function destinationOf(host) {
  if (host.startsWith("*.")) return { wildcard_domain: host };
  if (/^[\d.]+\/\d+$/.test(host)) return { cidr: host };
  return ADDRESS.test(host) ? { ip: host } : { domain: host };
}

/**
 * The narrowest rule that would let a blocked attempt through, if a rule can. The guest chose the
 * host, so this is never a wildcard or a range.
 * @param {NetworkEntry} entry @returns {Destination | undefined}
 */
export function ruleFor({ action, rule, host, port, protocol }) {
  if (action !== "deny" || rule !== "default" || !NAME.test(host)) return;
  if (ADDRESS.test(host)) return port ? { ip: host, ports: [port] } : undefined;
  const usual = !port || (protocol !== "tcp" && (port === 80 || port === 443));
  return usual ? { domain: host } : { domain: host, ports: [port] };
}

/** @param {Destination} rule */
export function describe({ domain, wildcard_domain, ip, cidr, ports, methods, path_prefix }) {
  const place = `${domain ?? wildcard_domain ?? ip ?? cidr}${ports?.length ? `:${ports}` : ""}`;
  return `${methods?.length ? `${methods} ` : ""}${place}${path_prefix ?? ""}`;
}

/**
 * Changes only what `edit` does, and fails if someone else changes the policy meanwhile.
 * @param {string} id @param {(egress: Egress) => void} edit @returns {Promise<Policy>}
 */
export async function editPolicy(id, edit) {
  const path = url`/sandboxes/${id}/network-policy`;
  const response = await request("GET", path);
  /** @type {Policy} */
  const json = await response.json();
  edit(json.egress);
  const headers = { "If-Match": response.headers.get("ETag") ?? "" };
  return (await request("PUT", path, { json, headers })).json();
}
