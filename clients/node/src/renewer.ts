import { LockLostError, RedisDownError } from "./errors.ts";
import { quoted, warn } from "./log.ts";
import type { Router } from "./redis/router.ts";
import { within } from "./waiting.ts";

export const RENEWALS_PER_TTL = 4;

/** The keys that one token holds: renews them, notices their loss, and releases them. */
export class Renewer {
  readonly #router: Router;
  readonly #token: string;
  readonly #ttlMs: number;
  readonly #lost = new AbortController();
  /** When each key's hold ends, counted from when it was last asked for. */
  readonly #ends = new Map<string, number>();
  #renewal: NodeJS.Timeout | undefined;
  #expiry: NodeJS.Timeout | undefined;
  #isReleased = false;

  constructor(router: Router, token: string, ttlMs: number) {
    this.#router = router;
    this.#token = token;
    this.#ttlMs = ttlMs;
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  confirm(key: string, askedAt: number): void {
    this.#ends.set(key, Math.max(askedAt + this.#ttlMs, this.#ends.get(key) ?? 0));
    if (this.#isReleased || this.lost.aborted) return;
    this.#renewal ??= setInterval(
      () => this.#ends.forEach((_, each) => void this.#renew(each)),
      this.#ttlMs / RENEWALS_PER_TTL,
    );
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(() => this.#lose(), Math.max(0, this.#end - performance.now()));
  }

  /** Afterwards `lost` says for good whether the lock was lost. */
  async release(): Promise<void> {
    // Timers do not run while the work blocks the event loop.
    if (this.#end <= performance.now()) this.#lose();
    this.#isReleased = true;
    this.#stopTimers();
    if (!this.#ends.size) return;
    const releasing = Promise.all(this.#ends.keys().map((key) => this.releaseKey(key)));
    // A silent server does not keep the caller past the end of the hold.
    if ((await within({ deadline: this.#end }, releasing))?.includes(false)) this.#lose();
  }

  /** False only if the key had been lost: to a second try, 0 may mean that the first one worked. */
  async releaseKey(key: string): Promise<boolean> {
    const release = () =>
      this.#router.send(key, ["LOCK.RELEASE", key, this.#token], { insist: true, once: true });
    try {
      return (await release()) === 1;
    } catch (error) {
      const again = error instanceof RedisDownError ? release() : Promise.reject(error);
      await again.catch((cause: unknown) =>
        warn(`the lock on ${quoted(key)} could not be released, and will run out`, cause),
      );
      return true;
    }
  }

  get #end(): number {
    return this.#ends.values().reduce((a, b) => Math.min(a, b), Infinity);
  }

  async #renew(key: string): Promise<void> {
    const askedAt = performance.now();
    try {
      const isHeld = await this.#router.send(key, ["LOCK.RENEW", key, this.#token, `${this.#ttlMs}`], {
        insist: true,
      });
      if (isHeld) this.confirm(key, askedAt);
      else if (!this.#isReleased) this.#lose();
    } catch (error) {
      // The next renewal may still be in time.
      if (!(error instanceof RedisDownError)) warn(`the lock on ${quoted(key)} could not be renewed`, error);
    }
  }

  #lose(): void {
    this.#stopTimers();
    this.#lost.abort(
      new LockLostError(`the lock on ${[...this.#ends.keys()].map(quoted).join(", ")} was lost`),
    );
  }

  #stopTimers(): void {
    clearInterval(this.#renewal);
    clearTimeout(this.#expiry);
  }
}
