import { LONGEST_TIMER_MS } from "./checks.ts";

/** How long a caller is willing to wait. The deadline is on the clock of `performance.now`. */
export interface Patience {
  readonly deadline: number;
  readonly signal?: AbortSignal | undefined;
}

export const timeLeft = ({ deadline }: Patience): number => Math.max(0, deadline - performance.now());

/** The promise's outcome, or undefined at the deadline. The work behind it goes on. */
export async function within<T>(patience: Patience, promise?: Promise<T>): Promise<T | undefined> {
  const { signal } = patience;
  const ended = Promise.withResolvers<T | undefined>();
  promise?.then(ended.resolve, ended.reject);
  signal?.throwIfAborted();
  const abort = () => ended.reject(signal?.reason);
  signal?.addEventListener("abort", abort);
  const ms = Math.ceil(timeLeft(patience));
  const timer = ms > LONGEST_TIMER_MS ? undefined : setTimeout(ended.resolve, ms, undefined);
  try {
    return await ended.promise;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}

/** Ends after `ms`, or sooner with the outcome of `cutShortBy`. */
export const pause = <T>(
  ms: number,
  { deadline, signal }: Patience,
  cutShortBy?: Promise<T>,
): Promise<T | undefined> =>
  within({ deadline: Math.min(deadline, performance.now() + ms), signal }, cutShortBy);

/** A number of places, given out first come, first served. */
export class Gate {
  readonly #places: number;
  readonly #queue = new Set<(hasPlace: true) => void>();
  #taken = 0;

  constructor(places: number) {
    this.#places = places;
  }

  get isEmpty(): boolean {
    return this.#taken === 0;
  }

  /** Runs `work` in a place. Gives undefined if none came free in time. */
  async run<T>(patience: Patience, work: () => Promise<T>): Promise<T | undefined> {
    const turn = Promise.withResolvers<true>();
    try {
      if (this.#taken < this.#places) {
        this.#taken++;
      } else {
        this.#queue.add(turn.resolve);
        if (!(await within(patience, turn.promise))) return undefined;
      }
      return await work();
    } finally {
      // A caller that is no longer queued has a place, even one that came as it gave up.
      if (!this.#queue.delete(turn.resolve)) this.#leave();
    }
  }

  #leave(): void {
    const [next] = this.#queue;
    if (next) {
      this.#queue.delete(next);
      next(true);
    } else {
      this.#taken--;
    }
  }
}
