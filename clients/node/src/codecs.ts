import { checkText } from "./checks.ts";

/** Turns values into bytes and back. `decode` throws for bytes that it cannot read. */
export interface Codec<Value> {
  encode(value: Value): string | Uint8Array;
  decode(bytes: Buffer): Value;
}

/** Strings, stored as they are. */
export const text: Codec<string> = {
  encode: (value) => checkText("without a codec such as `json`, a value", value),
  decode: (bytes) => bytes.toString(),
};

/** JSON, which the packages for other languages read too. */
export const json: Codec<unknown> = {
  encode: (value) => JSON.stringify(value),
  decode: (bytes): unknown => JSON.parse(bytes.toString()),
};
