import { quoted } from "./log.ts";

export const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** The module's longest duration. */
export const CENTURY_MS = 100 * 365 * 86_400_000;

export function checkWhole(name: string, value: number, least: number, most: number): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new RangeError(`${name} must be a whole number from ${least} to ${most}, not ${quoted(value)}`);
}

export function checkWait(waitMs: number): number {
  if (typeof waitMs === "number" && waitMs >= 0) return waitMs;
  throw new RangeError(`waitMs must be a number of at least 0, not ${quoted(waitMs)}`);
}

/** All lone surrogates have the same UTF-8, so two names with them could share an entry. */
export function checkText(name: string, value: unknown): string {
  if (typeof value === "string" && value.isWellFormed()) return value;
  throw new TypeError(`${name} must be a well-formed string, not ${quoted(value)}`);
}

export function checkList<T>(name: string, values: readonly T[]): readonly T[] {
  if (Array.isArray(values)) return values;
  throw new TypeError(`${name} must be an array, not ${quoted(values)}`);
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== "function") throw new TypeError(`${name} must be a function, not ${quoted(value)}`);
}

/** Takes what is left of an options object, since a misspelt option would silently keep its default. */
export function checkNoOthers(others: object): void {
  for (const name in others) throw new TypeError(`there is no option ${quoted(name)}`);
}
