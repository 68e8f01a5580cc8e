import { checkList, checkText, checkWhole } from "./checks.ts";
import { CodecError } from "./errors.ts";
import { quoted } from "./log.ts";
import type { Settings } from "./options.ts";
import type { Word } from "./redis/driver.ts";

const MAX_TAGS = 1024;

/** A value, or "no such row", with the tags of what it was made from. */
export class Tagged<Value> {
  readonly #value: Value;
  readonly tags: readonly string[];

  constructor(value: Value, tags: readonly string[]) {
    checkWhole("the number of tags", checkList("tags", tags).length, 0, MAX_TAGS);
    this.#value = value;
    this.tags = tags.map((tag) => checkText("a tag", tag));
  }

  get value(): Value {
    return this.#value;
  }
}

/** Gives a loader's result, or the value of a `put`, tags that `purgeTags` finds it by. */
export const tagged = <Value>(value: Value, tags: readonly string[]): Tagged<Value> =>
  new Tagged(value, tags);

/** What a loader gives for a key. `null` and `undefined` mean that there is no such row. */
export type Row<Value> = Value | null | undefined | Tagged<Value | null | undefined>;

/** A value's bytes, or null for "no such row". */
export type Data = Buffer | null;

export interface Encoded {
  readonly data: Data;
  /** The end of the CACHE.FILL, CACHE.SET or CACHE.ABSENT that stores it. */
  readonly words: Word[];
}

export function encodeRow(key: string, row: unknown, settings: Settings, prefix: string): Encoded {
  const {
    value,
    tags,
  }: Pick<Tagged<unknown>, "value" | "tags"> = row instanceof Tagged ? row : { value: row, tags: [] };
  const tagWords = tags.length ? ["TAGS", `${tags.length}`, ...tags.map((tag) => prefix + tag)] : [];
  const { codec, freshMs, staleMs, absentMs } = settings;
  if (value === null || value === undefined) {
    return { data: null, words: absentMs ? ["TTL", `${absentMs}`, ...tagWords] : tagWords };
  }
  try {
    if (value instanceof Promise) throw new TypeError("it is a promise");
    const data = Buffer.from(codec.encode(value));
    // Every reader would purge and reload a value that cannot be decoded.
    codec.decode(data);
    return { data, words: [data, `${freshMs}`, "STALE", `${staleMs}`, ...tagWords] };
  } catch (cause) {
    const reason = cause instanceof Error ? `: ${cause.message}` : "";
    throw new CodecError(`the value of ${quoted(key)} does not survive the codec${reason}`, { cause });
  }
}
