import { isIP } from "node:net";

import { hostAndPort } from "./driver.ts";

export interface Range {
  readonly first: number;
  readonly last: number;
  readonly address: string;
  readonly id: string;
}

type SlotsReply = [first: number, last: number, primary: [host: Buffer | null, port: number, id: Buffer]][];

export function parseSlots(reply: unknown): Range[] {
  return (reply as SlotsReply)
    .map(([first, last, [host, port, id]]) => ({
      first,
      last,
      address: `${host?.toString() ?? ""}:${port}`,
      id: id.toString(),
    }))
    .toSorted((a, b) => a.first - b.first);
}

/** The live primaries of CLUSTER NODES that have no slot. One that is being given a slot already has keys. */
export function parseSlotless(reply: unknown, ranges: readonly Range[]): string[] {
  const owners = new Set(ranges.map((range) => range.id));
  const usesHostnames = ranges.some((range) => !isIP(hostAndPort(range.address).host));
  return String(reply)
    .split("\n")
    .flatMap((line) => {
      const [id = "", where = "", flags = ""] = line.split(" ");
      if (owners.has(id) || !/^(myself,)?master(,fail\?)?(,nofailover)?$/.test(flags)) return [];
      const [address = "", , hostname] = where.split(/[@,]/);
      return usesHostnames && hostname ? `${hostname}:${hostAndPort(address).port}` : address;
    });
}
