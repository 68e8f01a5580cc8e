import { NoModuleError, RedisDownError, RedisError } from "../errors.ts";

// ioredis wraps a sentinel's refusal in a text of its own.
const REPLY_CODE = /^[A-Z]{3,}(?= )|(?<=Last error: )(NOAUTH|WRONGPASS)/;
const NOT_NOW =
  /^(BUSY|CLUSTERDOWN|LOADING|MASTERDOWN|MISCONF|NOREPLICAS|READONLY|UNBLOCKED|ERR max number of clients|ERR the purge was cut short)\b/;
const NO_MODULE = /^ERR unknown command '(CACHE|CW|LOCK|RATE)\./;
const BAD_TLS = /CERT|UNABLE_TO_(GET|VERIFY)|^ERR_SSL_(?!UNEXPECTED_EOF)/;

/** Tells an outage from a refusal or a mistake in the configuration, whichever client threw it. */
export function asRedisError(cause: unknown): RedisError {
  if (cause instanceof RedisError) return cause;
  const { message, code = "" }: NodeJS.ErrnoException =
    cause instanceof Error ? cause : new Error(String(cause));
  const replyCode = REPLY_CODE.exec(message)?.[0];
  if (NO_MODULE.test(message))
    return new NoModuleError("ERR", "the server has not loaded the cachewall module");
  // No `cause` here: ioredis puts the command's values in it, which would then reach logs.
  if (replyCode) return new (NOT_NOW.test(message) ? RedisDownError : RedisError)(replyCode, message);
  if (BAD_TLS.test(code)) return new RedisError("TLS", `TLS with Redis failed: ${message}`, { cause });
  return new RedisDownError("BROKEN", `no connection to Redis: ${message || code}`, { cause });
}

export const hasCode = (error: unknown, ...codes: string[]): error is RedisError =>
  error instanceof RedisError && codes.includes(error.code);

/** After these, a read goes to the database by itself. */
export const rulesOutCache = (error: unknown): error is RedisError =>
  error instanceof RedisDownError || hasCode(error, "OOM");
