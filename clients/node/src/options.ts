import { CENTURY_MS, checkFunction, checkNoOthers, checkText, checkWait, checkWhole } from "./checks.ts";
import { type Codec, text } from "./codecs.ts";

export interface CacheOptions<Value> {
  /** Default: `text`, for strings. */
  codec?: Codec<Value> | undefined;
  /** All caches that name the same group share its `maxLoads` and its breaker. Default: "default". */
  group?: string | undefined;
  /** The most loads at once, in all processes. Default: 20. */
  maxLoads?: number | undefined;
  /** Default: 60,000. */
  freshMs?: number | undefined;
  /** How long a value is then still served, while it is reloaded. Default: 0. */
  staleMs?: number | undefined;
  /** How long "no such row" is remembered. Default: the server's `absent-ttl-ms`. */
  absentMs?: number | undefined;
  /** How long a reader waits for another's load, or for a place. Default: 35,000. */
  waitMs?: number | undefined;
  /** How long after a commit the database can still give the old row. Default: 1,000. */
  settleMs?: number | undefined;
  /** The most loads at once in this process while Redis is down. Default: a fifth of `maxLoads`. */
  outageLoads?: number | undefined;
  /** The most background refreshes at once. Default: 16. */
  maxRefreshes?: number | undefined;
  /** Further errors of loaders that mean an outage of the database, and so count for the breaker. */
  isOutage?: ((error: unknown) => boolean) | undefined;
  /** A server that is silent for this long counts as down. One value for each client. Default: 1,000. */
  timeoutMs?: number | undefined;
  /** The most undelivered purges that are kept. One value for each client. Default: 10,000. */
  maxKeptPurges?: number | undefined;
}

export type Settings = ReturnType<typeof settingsOf>;

const MANY = 1_000_000;

export function settingsOf({
  codec = text,
  group = "default",
  maxLoads = 20,
  freshMs = 60_000,
  staleMs = 0,
  absentMs,
  waitMs = 35_000,
  settleMs = 1000,
  outageLoads = Math.max(1, Math.floor(maxLoads / 5)),
  maxRefreshes = 16,
  isOutage = () => false,
  timeoutMs,
  maxKeptPurges,
  ...others
}: CacheOptions<unknown>) {
  checkNoOthers(others);
  for (const method of ["encode", "decode"] as const) checkFunction(`codec.${method}`, codec[method]);
  checkFunction("isOutage", isOutage);
  return {
    codec,
    isOutage,
    group: checkText("group", group),
    maxLoads: checkWhole("maxLoads", maxLoads, 1, MANY),
    freshMs: checkWhole("freshMs", freshMs, 1, CENTURY_MS),
    staleMs: checkWhole("staleMs", staleMs, 0, CENTURY_MS),
    absentMs: absentMs === undefined ? undefined : checkWhole("absentMs", absentMs, 1, CENTURY_MS),
    waitMs: checkWait(waitMs),
    settleMs: checkWhole("settleMs", settleMs, 0, 60_000),
    outageLoads: checkWhole("outageLoads", outageLoads, 1, MANY),
    maxRefreshes: checkWhole("maxRefreshes", maxRefreshes, 0, MANY),
    timeoutMs: timeoutMs === undefined ? undefined : checkWhole("timeoutMs", timeoutMs, 1, 86_400_000),
    maxKeptPurges:
      maxKeptPurges === undefined ? undefined : checkWhole("maxKeptPurges", maxKeptPurges, 0, MANY),
  };
}
