import { inspect } from "node:util";

/** Shows a user's text as data, on one line. */
export const quoted = (value: unknown): string =>
  inspect(value, { breakLength: Infinity, depth: 0, maxArrayLength: 5, maxStringLength: 200 });

export function warn(message: string, cause?: unknown): void {
  const reason = cause instanceof Error ? `${cause.name}: ${cause.message}` : cause;
  process.emitWarning(cause === undefined ? message : `${message}: ${quoted(reason)}`, "CachewallWarning");
}

/** For a failure that something else reports or repairs. */
export function ignore(): void {}
