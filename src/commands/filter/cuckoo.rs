//! `CF.*`: cuckoo filters.

use std::ffi::CStr;
use std::fmt::Display;
use std::ops::RangeInclusive;

use super::dump::{self, LOAD_PARAMS, SCAN_PARAMS, Wording};
use super::items::{Add, count, delete, exists, exists_many};
use super::syntax::*;
use super::value::{self, Events, Family, FilterValue, require};
use crate::domain::filter::cuckoo::{Cuckoo, CuckooHeader, Shape};
use crate::domain::filter::dump::version;
use crate::domain::filter::{Filter, MAX_CAPACITY};
use crate::host::{Args, Command, Ctx, DataType, Error, Flag, OK, Param, Result, Simple, Str};

/// Two of RedisBloom's default buckets. Ours are larger, but what it accepts must be accepted here.
const MIN_CAPACITY: u64 = 4;
const BAD_CAPACITY: Error = Error::verbatim("Bad capacity");
const INVALID_POSITION: Error = Error::verbatim("Invalid position");

pub static DATA_TYPE: DataType = DataType::of::<FilterValue<Cuckoo>>(c"cw-cuckoo", version::<Cuckoo>());

impl Family for Cuckoo {
    const NAME: &str = "cuckoo";
    const ADD: &CStr = c"CW.CF.ADD";
    const ADD_MANY: &CStr = c"CW.CF.INSERT";
    const LOAD_CHUNK: &CStr = c"CW.CF.LOADCHUNK";
    const BEFORE_ITEMS: Option<&[u8]> = Some(b"ITEMS");
    const COUNTS_REPEATS: bool = true;
    const EVENTS: Events = Events { reserve: c"cf.reserve", add: c"cf.add", load_chunk: c"cf.loadchunk" };
    const FULL: Error = Error::verbatim("Filter is full");

    fn data_type() -> &'static DataType {
        &DATA_TYPE
    }
}

const INSERT_PARAMS: &[Param] = &[
    CHANGED_KEY,
    Param::integer("capacity").option("CAPACITY"),
    Param::flag("NOCREATE").optional(),
    ITEMS.after("ITEMS"),
];

pub const COMMANDS: &[Command] = &[
    Command {
        name: "CF.RESERVE",
        summary: "Makes an empty cuckoo filter for a number of items.",
        complexity: "O(1)",
        flags: ALLOCATES,
        params: &[
            NEW_KEY,
            Param::integer("capacity"),
            Param::integer("slots").option("BUCKETSIZE"),
            Param::integer("moves").option("MAXITERATIONS"),
            Param::integer("expansion").option("EXPANSION"),
        ],
        example: r#"
> CF.RESERVE order-ids 1000000
OK
"#,
        handler: reserve,
    },
    Command {
        name: "CF.ADD",
        summary: "Adds an item to a cuckoo filter, which it makes if need be. Each add is counted.",
        complexity: "O(tables + MAXITERATIONS)",
        flags: WRITES,
        params: &[CHANGED_KEY, ITEM],
        example: r#"
> CF.ADD order-ids 42
(integer) 1
> CF.ADD order-ids 42
(integer) 1
> CF.COUNT order-ids 42
(integer) 2
"#,
        handler: |ctx, args| Add::parse(args, Some(&default_header))?.one::<Cuckoo>(ctx),
    },
    Command {
        name: "CF.ADDNX",
        summary: "Like CF.ADD, unless the item seems to be there. Not for a filter that is deleted from.",
        complexity: "O(tables + MAXITERATIONS)",
        flags: WRITES,
        params: &[CHANGED_KEY, ITEM],
        example: r#"
> CF.ADDNX order-ids 42
(integer) 1
> CF.ADDNX order-ids 42
(integer) 0
"#,
        handler: |ctx, args| {
            Add { only_new: true, ..Add::parse(args, Some(&default_header))? }.one::<Cuckoo>(ctx)
        },
    },
    Command {
        name: "CF.INSERT",
        summary: "Adds items to a cuckoo filter. Answers 1 for each, or -1 (false in RESP3) if there was no space.",
        complexity: "O(tables + MAXITERATIONS) for each item",
        flags: WRITES,
        params: INSERT_PARAMS,
        example: r#"
> CF.INSERT order-ids CAPACITY 10000 ITEMS 42 43
1) (integer) 1
2) (integer) 1
"#,
        handler: |ctx, args| insert(ctx, args, false),
    },
    Command {
        name: "CF.INSERTNX",
        summary: "Like CF.ADDNX for several items. Answers 1, 0, or -1 if there was no space.",
        complexity: "O(tables + MAXITERATIONS) for each item",
        flags: WRITES,
        params: INSERT_PARAMS,
        example: r#"
> CF.INSERTNX order-ids ITEMS 42 42
1) (integer) 1
2) (integer) 0
"#,
        handler: |ctx, args| insert(ctx, args, true),
    },
    Command {
        name: "CF.EXISTS",
        summary: "Answers whether an item may be in a cuckoo filter. A no is certain.",
        complexity: "O(tables)",
        flags: READS,
        params: &[READ_KEY, ITEM],
        example: r#"
> CF.ADD order-ids 42
(integer) 1
> CF.EXISTS order-ids 42
(integer) 1
"#,
        handler: exists::<Cuckoo>,
    },
    Command {
        name: "CF.MEXISTS",
        summary: "Answers for each item whether it may be in a cuckoo filter.",
        complexity: "O(tables) for each item",
        flags: READS,
        params: &[READ_KEY, ITEMS],
        example: r#"
> CF.ADD order-ids 42
(integer) 1
> CF.MEXISTS order-ids 42 43
1) (integer) 1
2) (integer) 0
"#,
        handler: exists_many::<Cuckoo>,
    },
    Command {
        name: "CF.DEL",
        summary: "Takes back one add of an item. Deleting an item that was never added can remove another.",
        complexity: "O(tables)",
        flags: WRITES,
        params: &[CHANGED_KEY, ITEM],
        example: r#"
> CF.ADD order-ids 42
(integer) 1
> CF.DEL order-ids 42
(integer) 1
> CF.EXISTS order-ids 42
(integer) 0
"#,
        handler: |ctx, args| delete::<Cuckoo>(ctx, args, c"CW.CF.DEL", c"cf.del"),
    },
    Command {
        name: "CF.COUNT",
        summary: "Estimates how often an item is in a cuckoo filter. It is never too low.",
        complexity: "O(tables)",
        flags: READS,
        params: &[READ_KEY, ITEM],
        example: r#"
> CF.ADD order-ids 42
(integer) 1
> CF.COUNT order-ids 42
(integer) 1
"#,
        handler: count::<Cuckoo>,
    },
    Command {
        name: "CF.INFO",
        summary: "Gives a cuckoo filter's size in bytes, its counts and what it was made with.",
        complexity: "O(tables)",
        flags: READS,
        params: &[READ_KEY],
        example: r#"
> CF.ADD order-ids 42
(integer) 1
> CF.INFO order-ids
 1) Size
 2) (integer) 2416
 3) Number of buckets
 4) (integer) 279
 5) Number of filters
 6) (integer) 1
 7) Number of items inserted
 8) (integer) 1
 9) Number of items deleted
10) (integer) 0
11) Bucket size
12) (integer) 4
13) Expansion rate
14) (integer) 2
15) Max iterations
16) (integer) 500
"#,
        handler: info,
    },
    Command {
        name: "CF.COMPACT",
        summary: "Frees the newest tables of a cuckoo filter whose items now fit into the older ones.",
        complexity: "O(n) in the size of the tables that it frees",
        flags: &[Flag::Prefixed, Flag::Write, Flag::Slow],
        params: &[NEW_KEY],
        example: r#"
> CF.ADD order-ids 42
(integer) 1
> CF.COMPACT order-ids
OK
"#,
        handler: compact,
    },
    Command {
        name: "CF.SCANDUMP",
        summary: "Gives the next chunk of a cuckoo filter. Start with the iterator 0, and stop when it is 0 again.",
        complexity: "O(1): a chunk is at most 512 KiB",
        flags: READS,
        params: SCAN_PARAMS,
        example: r#"
> CF.RESERVE order-ids 1000
OK
> CF.SCANDUMP order-ids 0
1) (integer) 0
2) (nil)
"#,
        handler: scan_dump,
    },
    Command {
        name: "CF.LOADCHUNK",
        summary: "Rebuilds a cuckoo filter from the iterators and chunks of CF.SCANDUMP, in their order.",
        complexity: "O(1) amortised",
        flags: ALLOCATES,
        params: LOAD_PARAMS,
        example: r#"
> CF.LOADCHUNK order-ids 1 not-a-chunk
(error) Invalid header
"#,
        handler: load_chunk,
    },
    Command {
        name: "CF.DEBUG",
        summary: "Describes a cuckoo filter in one line.",
        complexity: "O(1)",
        flags: READS,
        params: &[READ_KEY],
        example: r#"
> CF.ADD order-ids 42
(integer) 1
> CF.DEBUG order-ids
"bktsize:4 buckets:279 items:1 deletes:0 filters:1 max_iterations:500 expansion:2"
"#,
        handler: debug,
    },
];

fn default_header(seed: u64) -> CuckooHeader {
    CuckooHeader::new(seed, Shape::default())
}

fn reserve(ctx: &Ctx, mut args: Args) -> Result {
    const OPTIONS: [&str; 3] = ["BUCKETSIZE", "MAXITERATIONS", "EXPANSION"];
    let (name, capacity) = (args.word("key")?, args.word("capacity")?);
    let (options, []) = args.rest().as_chunks() else { return Err(wrong_arity("cf.reserve")) };
    let capacity = capacity.to_i64().ok_or(BAD_CAPACITY)?;
    let max_moves = option(options, "MAXITERATIONS", 1..=u16::MAX)?;
    let bucket_size = option(options, "BUCKETSIZE", 1..=u8::MAX)?;
    let expansion = option(options, "EXPANSION", EXPANSIONS)?;
    if let Some([unknown, _]) = options.iter().find(|[word, _]| !OPTIONS.iter().any(|known| word.is(known))) {
        return Err(Error::unknown_option(unknown.bytes(), &OPTIONS.join(", ")));
    }
    let least = bucket_size.map_or(MIN_CAPACITY, |slots| 2 * u64::from(slots));
    let default = Shape::default();
    let shape = Shape {
        capacity: within(capacity, &(least..=MAX_CAPACITY))
            .ok_or_else(|| capacity_range("2 * BUCKETSIZE"))?,
        bucket_size: bucket_size.unwrap_or(default.bucket_size),
        max_moves: max_moves.unwrap_or(default.max_moves),
        expansion: expansion.unwrap_or(default.expansion),
    };
    value::reserve::<Cuckoo>(ctx, name, CuckooHeader::new(ctx.random(), shape))
}

/// The value of the first option with this token.
fn option<T>(options: &[[&Str; 2]], token: &str, allowed: RangeInclusive<T>) -> Result<Option<T>>
where
    T: TryFrom<i64> + PartialOrd + Display,
{
    let Some([_, value]) = options.iter().find(|[word, _]| word.is(token)) else { return Ok(None) };
    let number = value.to_i64().ok_or_else(|| Error::coded(format!("Couldn't parse {token}")))?;
    within(number, &allowed).map(Some).ok_or_else(|| {
        let (least, most) = (allowed.start(), allowed.end());
        Error::coded(format!("{token}: value must be in the range [{least}, {most}]"))
    })
}

fn capacity_range(least: &str) -> Error {
    Error::coded(format!("Capacity must be in the range [{least}, {MAX_CAPACITY}]"))
}

fn insert(ctx: &Ctx, mut args: Args, only_new: bool) -> Result {
    let (key, command) = (args.word("key")?, if only_new { "cf.insertnx" } else { "cf.insert" });
    let mut options = InsertOptions { command, words: args.rest() };
    let (mut shape, mut creates) = (Shape::default(), true);
    while let Some(option) = options.option()? {
        if option.is("CAPACITY") {
            let capacity =
                within(options.value()?.to_i64().ok_or(BAD_CAPACITY)?, &(MIN_CAPACITY..=MAX_CAPACITY));
            shape.capacity = capacity.ok_or_else(|| capacity_range("cf-bucket-size * 2"))?;
        } else if option.is("NOCREATE") {
            creates = false;
        } else {
            return Err(UNKNOWN_ARGUMENT);
        }
    }
    let header = |seed| CuckooHeader::new(seed, shape);
    let or_create = creates.then_some(&header as _);
    let add = Add { key, items: options.words, or_create, only_new, stops_when_full: false };
    let outcomes = add.run::<Cuckoo>(ctx)?;
    let has_booleans = !only_new && ctx.is_resp3();
    ctx.reply_array(outcomes.len());
    for outcome in outcomes {
        if has_booleans { ctx.reply_bool(outcome.is_ok()) } else { ctx.reply(outcome.map_or(-1, i64::from)) }
    }
    Ok(())
}

fn info(ctx: &Ctx, mut args: Args) -> Result {
    let key = ctx.read(args.word("key")?);
    let filter = require::<Cuckoo>(&key)?;
    let fields = [
        (c"Size", filter.bytes() as u64),
        (c"Number of buckets", filter.buckets() as u64),
        (c"Number of filters", filter.table_count() as u64),
        (c"Number of items inserted", filter.items()),
        (c"Number of items deleted", filter.deletes()),
        (c"Bucket size", filter.shape().bucket_size.into()),
        (c"Expansion rate", filter.shape().expansion.into()),
        (c"Max iterations", filter.shape().max_moves.into()),
    ];
    ctx.reply_map(fields.len());
    for (label, value) in fields {
        ctx.reply(Simple(label));
        ctx.reply(value);
    }
    Ok(())
}

fn compact(ctx: &Ctx, mut args: Args) -> Result {
    let mut key = ctx.write(args.word("key")?);
    let value =
        key.get_mut::<FilterValue<Cuckoo>>()?.ok_or(Error::verbatim("Cuckoo filter was not found"))?;
    value.filter_mut()?.compact();
    ctx.replicate(c"CW.CF.COMPACT", key.name(), &[]);
    key.changed([c"cf.compact"]);
    ctx.reply(OK);
    Ok(())
}

fn scan_dump(ctx: &Ctx, mut args: Args) -> Result {
    let (name, iterator) = (args.word("key")?, args.word("iterator")?.to_i64());
    let iterator = iterator.filter(|&iterator| iterator >= 0).ok_or(INVALID_POSITION)?;
    let key = ctx.read(name);
    let value = key.get::<FilterValue<Cuckoo>>()?.ok_or(NOT_FOUND)?;
    // As in RedisBloom, a filter without items has no dump.
    let next = dump::next_chunk(ctx, value, iterator)?
        .filter(|_| value.filter().is_ok_and(|filter| filter.items() > 0));
    dump::reply_chunk(ctx, next, None);
    Ok(())
}

fn load_chunk(ctx: &Ctx, mut args: Args) -> Result {
    let (name, iterator) = (args.word("key")?, args.word("iterator")?.to_i64());
    let iterator = iterator.filter(|&iterator| iterator != 0).ok_or(INVALID_POSITION)?;
    let wording =
        Wording { bad_header: "Invalid header", bad_chunk: "Couldn't load chunk!", key_is_taken: EXISTS };
    dump::load_chunk::<Cuckoo>(ctx, name, iterator, args.word("data")?, wording)
}

fn debug(ctx: &Ctx, mut args: Args) -> Result {
    let key = ctx.read(args.word("key")?);
    let filter = require::<Cuckoo>(&key)?;
    let Shape { bucket_size, max_moves, expansion, .. } = filter.shape();
    let (buckets, items, deletes, tables) =
        (filter.buckets(), filter.items(), filter.deletes(), filter.table_count());
    let counts = format!("buckets:{buckets} items:{items} deletes:{deletes} filters:{tables}");
    ctx.reply(
        format!("bktsize:{bucket_size} {counts} max_iterations:{max_moves} expansion:{expansion}").as_str(),
    );
    Ok(())
}
