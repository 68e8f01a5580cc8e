import { CENTURY_MS, checkNoOthers, checkWhole } from "./checks.ts";
import { type RedisClient, sessionOf } from "./session.ts";

export interface Rate {
  /** How many units pass in each period. */
  limit: number;
  periodMs: number;
  /** How many pass at once. Default: `limit`. */
  burst?: number | undefined;
  /** Default: 1. With 0 it only asks. */
  cost?: number | undefined;
  /** The first refusal refuses everything for this long. */
  banMs?: number | undefined;
}

export interface RateDecision {
  allowed: boolean;
  remaining: number;
  retryAfterMs: number;
}

/** Takes from a rate limit. It is never resent, so a lost reply is a RedisDownError. */
export async function takeRate(
  redis: RedisClient,
  key: string,
  { limit, periodMs, burst = limit, cost = 1, banMs, ...others }: Rate,
): Promise<RateDecision> {
  const session = sessionOf(redis);
  const name = session.prefixed("a key", key);
  checkNoOthers(others);
  const rule = [
    checkWhole("limit", limit, 1, Number.MAX_SAFE_INTEGER),
    checkWhole("periodMs", periodMs, 1, CENTURY_MS),
    "BURST",
    checkWhole("burst", burst, 1, Number.MAX_SAFE_INTEGER),
    "COST",
    checkWhole("cost", cost, 0, burst),
    ...(banMs === undefined ? [] : ["BAN", checkWhole("banMs", banMs, 1, CENTURY_MS)]),
  ];
  const [allowed, remaining, retryAfterMs] = await session.router.send<[number, number, number]>(
    name,
    ["RATE.TAKE", name, ...rule.map(String)],
    { once: true },
  );
  return { allowed: allowed === 1, remaining, retryAfterMs };
}

/** Sends any command with one key on the application's own client, with its prefix and to the key's node. */
export async function call<Reply = any>(
  redis: RedisClient,
  command: string,
  key: string,
  ...args: (string | number | Buffer)[]
): Promise<Reply> {
  const session = sessionOf(redis);
  const name = session.prefixed("a key", key);
  const words = args.map((arg) => (arg instanceof Buffer ? arg : String(arg)));
  return (await session.router.driver.call(name, [command, name, ...words])) as Reply;
}
