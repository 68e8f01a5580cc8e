import { AsyncLocalStorage } from "node:async_hooks";

import { RecursionError } from "../errors.ts";
import { quoted } from "../log.ts";
import type { Session } from "../session.ts";

interface Loader {
  readonly session: Session;
  readonly keys: ReadonlySet<string>;
  readonly outer: Loader | undefined;
  /** Timers and sockets that a loader made keep its context after it has ended. */
  isRunning: boolean;
}

const current = new AsyncLocalStorage<Loader | undefined>();

export async function asLoader<T>(
  session: Session,
  keys: readonly string[],
  load: () => Promise<T>,
): Promise<T> {
  const outer = current.getStore();
  const loader = {
    session,
    keys: new Set(keys),
    outer: outer?.isRunning ? outer : undefined,
    isRunning: true,
  };
  try {
    return await current.run(loader, load);
  } finally {
    loader.isRunning = false;
  }
}

/** For work that no running loader waits for. */
export const outsideLoaders = <T>(work: () => T): T => current.run(undefined, work);

/** Whether a read of these keys comes from inside a loader. Throws if that would wait for itself. */
export function isNested(session: Session, keys: readonly string[]): boolean {
  const innermost = current.getStore();
  for (let loader = innermost; loader?.isRunning; loader = loader.outer) {
    const loading = loader.keys;
    const own = loader.session === session ? keys.find((key) => loading.has(key)) : undefined;
    if (own !== undefined) throw new RecursionError(`${quoted(own)} was read by its own loader`);
  }
  return innermost?.isRunning ?? false;
}
