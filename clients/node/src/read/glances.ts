import type { Data } from "../rows.ts";
import type { Session } from "../session.ts";

const MAX_KEYS = 100;

interface Batch {
  readonly keys: string[];
  readonly answers: ((data: Data | undefined) => void)[];
}

function servable(element: unknown): Data | undefined {
  if (element instanceof Buffer) return element;
  return Array.isArray(element) && element[1] === null ? null : undefined;
}

/**
 * On one node, while a reply is awaited, the further reads of a turn of the event loop share a CACHE.MGET.
 * Encoding a CACHE.GETOREXPIRE for each would cost the Redis client far more than its plain GET.
 */
export class Glances {
  readonly #session: Session;
  #batch: Batch | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  /** The key's value or absent mark if it only needs serving. Otherwise the caller is to ask for itself. */
  glance(key: string): Promise<Data | undefined> | undefined {
    const { router, purges } = this.#session;
    if (router.driver.isCluster || purges.isOwed(key)) return undefined;
    if (!this.#batch) {
      if (!router.serverOf(key)?.isBusy) return undefined;
      setImmediate(this.#flush);
    }
    const batch = (this.#batch ??= { keys: [], answers: [] });
    return new Promise((answer) => {
      batch.answers.push(answer);
      if (batch.keys.push(key) === MAX_KEYS) this.#flush();
    });
  }

  readonly #flush = (): void => {
    const batch = this.#batch;
    this.#batch = undefined;
    const first = batch?.keys[0];
    if (!batch || first === undefined) return;
    const answerAll = (seen: unknown[]) =>
      batch.answers.forEach((answer, index) => answer(servable(seen[index])));
    // An error may be due to a single key, so each caller gets its own by asking.
    this.#session.router
      .send<unknown[]>(first, ["CACHE.MGET", ...batch.keys])
      .then(answerAll, () => answerAll([]));
  };
}
