// Reads and edits network policies.
import { hasStatus, request, tagOf, url } from "./api.js";

const ADDRESS = /^[\d.]+$|:/;
const NAME = /^[\w-]+(\.[\w-]+)*$/;
const REVERSE = /\.(in-addr|ip6)\.arpa$/;
const TRIES = 5;

/** @typedef {{side: "allow" | "deny", to: Destination}} Rule */

/** @param {string} host A name, a wildcard, an address or a range. @returns {Destination} */
export function destinationOf(host) {
  if (host.startsWith("*.")) return { wildcard_domain: host };
  if (/^[\d.]+\/\d+$/.test(host)) return { cidr: host };
  return ADDRESS.test(host) ? { ip: host } : { domain: host };
}

/**
 * The narrowest rule that covers an attempt, if one can. The guest chose the host, so this is
 * never a wildcard or a range.
 * @param {NetworkEntry} entry @returns {Destination | undefined}
 */
export function ruleFor({ host, port, protocol }) {
  if (protocol === "udp" || !NAME.test(host) || REVERSE.test(host)) return;
  if (ADDRESS.test(host)) return port ? { ip: host, ports: [port] } : undefined;
  const usual = !port || (protocol !== "tcp" && (port === 80 || port === 443));
  return usual ? { domain: host } : { domain: host, ports: [port] };
}

/** @param {Destination} rule */
export function describe({ domain, wildcard_domain, ip, cidr, ports, methods, path_prefix }) {
  const place = `${domain ?? wildcard_domain ?? ip ?? cidr}${ports?.length ? `:${ports}` : ""}`;
  return `${methods?.length ? `${methods} ` : ""}${place}${path_prefix ?? ""}`;
}

/** @param {Policy} policy @returns {Rule[]} */
export const rulesOf = ({ egress }) =>
  /** @type {const} */ (["deny", "allow"]).flatMap((side) =>
    egress[side].map((to) => ({ side, to })),
  );

/** A lookup stands for a request to that name. @param {NetworkEntry} entry @returns {Attempt} */
export function attemptIn({ host, port, protocol, method, path }) {
  if (protocol === "dns") return { host, protocol: "https" };
  const known = protocol === "http" || protocol === "tcp";
  return { host, port, protocol: known ? protocol : "https", method, path };
}

/** A request that a rule is meant to allow. @param {Rule} rule @returns {Attempt | undefined} */
export function attemptUnder({ side, to }) {
  const host = to.domain ?? to.wildcard_domain ?? to.ip;
  if (side === "deny" || !host) return;
  const protocol = to.ip ? "http" : "https";
  return { host, protocol, port: to.ports?.[0], method: to.methods?.[0], path: to.path_prefix };
}

/**
 * Changes only what `edit` does, also if someone else changes the policy meanwhile.
 * @param {string} id @param {(egress: Egress) => void} edit
 */
async function editPolicy(id, edit) {
  const path = url`/sandboxes/${id}/network-policy`;
  for (let tries = 1; ; ++tries) {
    const response = await request("GET", path);
    /** @type {Policy} */
    const json = await response.json();
    edit(json.egress);
    try {
      return await request("PUT", path, { json, headers: { "If-Match": tagOf(response) } });
    } catch (error) {
      if (!hasStatus(error, 412) || tries === TRIES) throw error;
    }
  }
}

/** @param {Destination[]} rules @param {Destination} to */
const without = (rules, to) => rules.filter((each) => describe(each) !== describe(to));

/** @param {string} id @param {Rule} rule */
export const addRule = (id, { side, to }) =>
  editPolicy(id, (egress) => (egress[side] = [...without(egress[side], to), to]));

/** @param {string} id @param {Rule} rule */
export const removeRule = (id, { side, to }) =>
  editPolicy(id, (egress) => (egress[side] = without(egress[side], to)));
