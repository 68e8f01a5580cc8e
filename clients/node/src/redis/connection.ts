import { RedisDownError, type RedisError } from "../errors.ts";
import { ignore } from "../log.ts";
import type { Driver, Send, Words } from "./driver.ts";
import { asRedisError, hasCode } from "./failures.ts";

const TICKS_PER_TIMEOUT = 8;
/** Longer than a lease, which lives only as long as the connection that got it. */
const IDLE_MS = 60_000;

/** One socket, which closes for good when it breaks, falls silent or has long been idle. */
export class Connection {
  readonly #closer = new AbortController();
  readonly #opened = Promise.withResolvers<Send>();
  readonly #timeoutMs: number;
  readonly #watchdog: NodeJS.Timeout;
  #send: Send | undefined;
  #failure: RedisError | undefined;
  #unanswered = 0;
  #blocksForMs = 0;
  /** Counted in ticks, so that a stall of this process does not pass for the server's silence. */
  #quietTicks = 0;

  constructor(driver: Driver, address: string, timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
    const tickMs = Math.ceil(timeoutMs / TICKS_PER_TIMEOUT);
    this.#watchdog = setInterval(() => this.#watch(this.#quietTicks++ * tickMs), tickMs).unref();
    this.#opened.promise.then((send) => (this.#send = send), ignore);
    const onBreak = (cause: unknown) => this.close(asRedisError(cause));
    driver.open(address, this.#closer.signal, onBreak).then(this.#opened.resolve, onBreak);
  }

  get isOpen(): boolean {
    return !this.#failure;
  }

  get isBusy(): boolean {
    return this.#unanswered > 0;
  }

  /** `blocksForMs` is how long the server may rightly keep this command. */
  send(words: Words, blocksForMs = 0): Promise<unknown> {
    if (this.#unanswered++ === 0) {
      this.#quietTicks = 0;
      this.#watchdog.ref();
    }
    this.#blocksForMs = blocksForMs;
    const reply = this.#send ? this.#send(words) : this.#opened.promise.then((send) => send(words));
    return reply.then(this.#onReply, this.#onError);
  }

  close(failure: RedisError): void {
    if (this.#failure) return;
    this.#failure = failure;
    clearInterval(this.#watchdog);
    this.#opened.reject(failure);
    this.#closer.abort(failure);
  }

  closeIfIdle(): void {
    if (!this.#unanswered) this.close(new RedisDownError("BROKEN", "the connection was closed"));
  }

  readonly #onReply = (reply: unknown): unknown => {
    this.#quietTicks = 0;
    if (--this.#unanswered === 0) this.#watchdog.unref();
    return reply;
  };

  readonly #onError = (cause: unknown): never => {
    this.#onReply(undefined);
    const error = asRedisError(cause);
    // A new connection asks DNS or the sentinels again.
    if (error instanceof RedisDownError) this.close(error);
    throw hasCode(error, "BROKEN") ? this.#failure : error;
  };

  #watch(quietMs: number): void {
    if (this.#unanswered && quietMs >= this.#timeoutMs + this.#blocksForMs) {
      this.close(new RedisDownError("TIMEOUT", `Redis gave no answer in ${this.#timeoutMs} ms`));
    } else if (quietMs >= IDLE_MS) {
      this.closeIfIdle();
    }
  }
}
