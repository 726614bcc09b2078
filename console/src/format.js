// Numbers, times and ids, as people read them.

/** @param {number} count */
export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  const value = count / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power]}`;
}

/** @param {number} count */
export const mebibytes = (count) => bytes(count * 2 ** 20);

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} milliseconds */
export function span(milliseconds) {
  const seconds = Math.round(Math.abs(milliseconds) / 1000);
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 86400 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86400)}d`;
}

/** @param {string} time */
export function relative(time) {
  const past = Date.now() - Date.parse(time);
  if (Math.abs(past) < 60_000) return "just now";
  return past > 0 ? `${span(past)} ago` : `in ${span(past)}`;
}

/** @param {string} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

/** Ids begin with the time, so it is their ends that differ. @param {string} id */
export const shortId = (id) => id.slice(-8);

/** @param {Sandbox} sandbox */
export const nameOf = (sandbox) => sandbox.name || shortId(sandbox.id);

/** @param {Resources} resources */
export const shape = ({ vcpu, memory_mib }) => `${vcpu} vCPU · ${mebibytes(memory_mib)}`;

/** @param {Host | Sandbox} of */
export const runtimeOf = (of) => `${of.runtime}, ${of.accelerator === "kvm" ? "KVM" : "emulated"}`;
