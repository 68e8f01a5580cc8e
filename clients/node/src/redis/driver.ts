import { isUtf8 } from "node:buffer";

export type Word = string | Buffer;
export type Words = [command: string, ...args: Word[]];

/** Sends a command once. The reply is in RESP2, with its bulk strings as Buffers. */
export type Send = (words: Words) => Promise<unknown>;

/** What differs between node-redis and ioredis. */
export interface Driver {
  readonly prefix: string;
  readonly isCluster: boolean;
  /** The addresses at which to ask for a cluster's layout. */
  seeds(): string[];
  /**
   * Opens a connection with the settings of the application's client, until `closed` aborts. It never
   * reconnects, resends or times out by itself, and does not keep the process alive.
   */
  open(address: string, closed: AbortSignal, onBreak: (cause: unknown) => void): Promise<Send>;
  /** Sends a command on the application's own client. */
  call(key: string, words: Words): Promise<unknown>;
}

/** The address of a node as the application listed it, which may have settings of its own. */
export const rootAddress = (_root: unknown, index: number): string => `root node ${index + 1}`;

export function hostAndPort(address: string): { host: string; port: number } {
  const colon = address.lastIndexOf(":");
  return { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
}

export function prefixText(prefix: Word = ""): string {
  if (typeof prefix !== "string" && !isUtf8(prefix))
    throw new TypeError("the client's keyPrefix must be UTF-8");
  return prefix.toString();
}
