interface Entry {
  callers: number;
  readonly admission: PromiseWithResolvers<true>;
}

export interface Ticket extends Disposable {
  readonly admitted: Promise<true>;
}

/**
 * Admits a bounded number of keys to ask Redis for their turn, first come, first served. Thousands that
 * all asked would keep this process so busy that each missed its turn, and the database would sit idle.
 */
export class Line {
  readonly #places: number;
  readonly #admitted = new Map<string, Entry>();
  readonly #queued = new Map<string, Entry>();

  constructor(places: number) {
    this.#places = places;
  }

  /** The callers of a key share its place. */
  join(key: string): Ticket {
    const entry =
      this.#admitted.get(key) ??
      this.#queued.getOrInsertComputed(key, () => ({ callers: 0, admission: Promise.withResolvers() }));
    entry.callers++;
    this.#admitNext();
    return {
      admitted: entry.admission.promise,
      [Symbol.dispose]: () => {
        if (--entry.callers) return;
        if (!this.#queued.delete(key)) this.#admitted.delete(key);
        this.#admitNext();
      },
    };
  }

  #admitNext(): void {
    if (this.#admitted.size >= this.#places) return;
    const [next] = this.#queued;
    if (!next) return;
    const [key, entry] = next;
    this.#queued.delete(key);
    this.#admitted.set(key, entry);
    entry.admission.resolve(true);
  }
}
