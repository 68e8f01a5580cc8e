import { type Patience, within } from "../waiting.ts";

let ticks = 0;
/** Orders events strictly, which a clock does not. */
export const tick = (): number => ++ticks;

export interface Round {
  /** Call it just before the command or query goes out. */
  start(): void;
  /** Lets the next round begin before this one's outcome is known. */
  close(): void;
}

interface Open<T> {
  startedAt: number;
  readonly closed: Promise<void>;
  readonly outcome: Promise<T | undefined>;
}

/** Lets callers share a wait or a query, but never one that is older than they are. */
export class Rounds<T> {
  readonly #open = new Map<string, Open<T>>();

  /** Leads a round or follows the open one. Undefined means: try again. Only the leader gets `lead`'s error. */
  async share(
    name: string,
    caller: Patience & { readonly beganAt: number },
    lead: (round: Round) => Promise<T | undefined>,
  ): Promise<T | undefined> {
    const open = this.#open.get(name);
    if (open) {
      if (caller.beganAt < open.startedAt) return within(caller, open.outcome);
      await within(caller, open.closed);
      return undefined;
    }

    const closed = Promise.withResolvers<void>();
    const outcome = Promise.withResolvers<T | undefined>();
    const round = { startedAt: Infinity, closed: closed.promise, outcome: outcome.promise };
    const close = () => {
      if (this.#open.get(name) === round) this.#open.delete(name);
      closed.resolve();
    };
    this.#open.set(name, round);
    let result;
    try {
      return (result = await lead({ start: () => void (round.startedAt = tick()), close }));
    } finally {
      close();
      outcome.resolve(result);
    }
  }
}
