//! `BF.*`: Bloom filters.

use std::ffi::CStr;

use super::dump::{self, LOAD_PARAMS, SCAN_PARAMS, Wording};
use super::items::{Add, exists, exists_many};
use super::syntax::*;
use super::value::{self, Events, Family, FilterValue, find, require};
use crate::domain::filter::bloom::{Bloom, BloomHeader};
use crate::domain::filter::dump::version;
use crate::domain::filter::{Filter, MAX_EXPANSION, Strength};
use crate::host::{Args, Command, Ctx, DataType, Error, Param, Result, Simple};

const DEFAULT_RATE: f64 = 0.01;
const DEFAULT_CAPACITY: u64 = 100;
const DEFAULT_EXPANSION: u16 = 2;

pub static DATA_TYPE: DataType = DataType::of::<FilterValue<Bloom>>(c"cw-bloom-", version::<Bloom>());

impl Family for Bloom {
    const NAME: &str = "bloom";
    const ADD: &CStr = c"CW.BF.ADD";
    const ADD_MANY: &CStr = c"CW.BF.MADD";
    const LOAD_CHUNK: &CStr = c"CW.BF.LOADCHUNK";
    const COUNTS_REPEATS: bool = false;
    const EVENTS: Events = Events { reserve: c"bf.reserve", add: c"bf.add", load_chunk: c"bf.loadchunk" };
    const FULL: Error = Error::verbatim("ERR non scaling filter is full");

    fn data_type() -> &'static DataType {
        &DATA_TYPE
    }
}

const EXPANSION: Param = Param::integer("expansion").option("EXPANSION");
const NON_SCALING: Param = Param::flag("NONSCALING").optional();

pub(super) const INFO_PARAMS: &[Param] = &[
    READ_KEY,
    Param::one_of(
        "field",
        &[
            Param::flag("CAPACITY"),
            Param::flag("SIZE"),
            Param::flag("FILTERS"),
            Param::flag("ITEMS"),
            Param::flag("EXPANSION"),
        ],
    )
    .optional(),
];

pub const COMMANDS: &[Command] = &[
    Command {
        name: "BF.RESERVE",
        summary: "Makes an empty Bloom filter for an error rate and a number of items.",
        complexity: "O(1)",
        flags: ALLOCATES,
        params: &[NEW_KEY, Param::number("error-rate"), Param::integer("capacity"), EXPANSION, NON_SCALING],
        example: r#"
> BF.RESERVE user-ids 0.001 1000000
OK
"#,
        handler: reserve,
    },
    Command {
        name: "BF.ADD",
        summary: "Adds an item to a Bloom filter, which it makes if need be. Answers whether the item was new.",
        complexity: "O(layers)",
        flags: WRITES,
        params: &[CHANGED_KEY, ITEM],
        example: r#"
> BF.ADD user-ids 42
(integer) 1
> BF.ADD user-ids 42
(integer) 0
"#,
        handler: |ctx, args| Add::parse(args, Some(&default_header))?.one::<Bloom>(ctx),
    },
    Command {
        name: "BF.MADD",
        summary: "Adds items to a Bloom filter, which it makes if need be. Answers whether each was new.",
        complexity: "O(layers) for each item",
        flags: WRITES,
        params: &[CHANGED_KEY, ITEMS],
        example: r#"
> BF.MADD user-ids 42 43 42
1) (integer) 1
2) (integer) 1
3) (integer) 0
"#,
        handler: |ctx, args| Add::parse(args, Some(&default_header))?.many::<Bloom>(ctx),
    },
    Command {
        name: "BF.INSERT",
        summary: "Like BF.MADD, with a say in how a missing filter is made.",
        complexity: "O(layers) for each item",
        flags: WRITES,
        params: &[
            CHANGED_KEY,
            Param::integer("capacity").option("CAPACITY"),
            Param::number("error-rate").option("ERROR"),
            EXPANSION,
            Param::flag("NOCREATE").optional(),
            NON_SCALING,
            ITEMS.after("ITEMS"),
        ],
        example: r#"
> BF.INSERT user-ids NOCREATE ITEMS 42
(error) ERR not found
> BF.INSERT user-ids CAPACITY 10000 ERROR 0.001 ITEMS 42
1) (integer) 1
"#,
        handler: insert,
    },
    Command {
        name: "BF.EXISTS",
        summary: "Answers whether an item may be in a Bloom filter. A no is certain.",
        complexity: "O(layers)",
        flags: READS,
        params: &[READ_KEY, ITEM],
        example: r#"
> BF.ADD user-ids 42
(integer) 1
> BF.EXISTS user-ids 42
(integer) 1
"#,
        handler: exists::<Bloom>,
    },
    Command {
        name: "BF.MEXISTS",
        summary: "Answers for each item whether it may be in a Bloom filter.",
        complexity: "O(layers) for each item",
        flags: READS,
        params: &[READ_KEY, ITEMS],
        example: r#"
> BF.ADD user-ids 42
(integer) 1
> BF.MEXISTS user-ids 42 43
1) (integer) 1
2) (integer) 0
"#,
        handler: exists_many::<Bloom>,
    },
    Command {
        name: "BF.INFO",
        summary: "Gives a Bloom filter's capacity, size in bytes, layers, items and expansion, or one of them.",
        complexity: "O(layers)",
        flags: READS,
        params: INFO_PARAMS,
        example: r#"
> BF.ADD user-ids 42
(integer) 1
> BF.INFO user-ids CAPACITY
1) (integer) 100
"#,
        handler: |ctx, args| {
            info(ctx, args, "bf.info", |filter: &Bloom| Facts {
                capacity: filter.capacity(),
                items: filter.items(),
                expansion: filter.expansion(),
            })
        },
    },
    Command {
        name: "BF.CARD",
        summary: "Gives the number of items that were new when they were added to a Bloom filter.",
        complexity: "O(layers)",
        flags: READS,
        params: &[READ_KEY],
        example: r#"
> BF.ADD user-ids 42
(integer) 1
> BF.CARD user-ids
(integer) 1
"#,
        handler: card,
    },
    Command {
        name: "BF.SCANDUMP",
        summary: "Gives the next chunk of a Bloom filter. Start with the iterator 0, and stop when it is 0 again.",
        complexity: "O(1): a chunk is at most 512 KiB",
        flags: READS,
        params: SCAN_PARAMS,
        example: r#"
> BF.ADD user-ids 42
(integer) 1
> BF.SCANDUMP user-ids 999999999
1) (integer) 0
2) ""
"#,
        handler: scan_dump::<Bloom>,
    },
    Command {
        name: "BF.LOADCHUNK",
        summary: "Rebuilds a Bloom filter from the iterators and chunks of BF.SCANDUMP, in their order.",
        complexity: "O(1) amortised",
        flags: ALLOCATES,
        params: LOAD_PARAMS,
        example: r#"
> BF.LOADCHUNK user-ids 1 not-a-chunk
(error) ERR received bad data
"#,
        handler: load_chunk::<Bloom>,
    },
    Command {
        name: "BF.DEBUG",
        summary: "Describes each layer of a Bloom filter.",
        complexity: "O(layers)",
        flags: READS,
        params: &[READ_KEY],
        example: r#"
> BF.ADD user-ids 42
(integer) 1
> BF.DEBUG user-ids
1) "size:1"
2) "bytes:192 bits:1536 hashes:7 hashwidth:128 capacity:100 size:1 ratio:4.45e-3"
"#,
        handler: debug,
    },
];

fn default_strength() -> Strength {
    Strength::for_rate(DEFAULT_RATE).expect("the default rate is allowed")
}

fn default_header(seed: u64) -> BloomHeader {
    BloomHeader::new(seed, default_strength(), DEFAULT_CAPACITY, DEFAULT_EXPANSION)
}

fn reserve(ctx: &Ctx, mut args: Args) -> Result {
    let (name, rate, capacity) = (args.word("key")?, args.word("error-rate")?, args.word("capacity")?);
    let options = args.rest();
    if options.len() > 3 {
        return Err(wrong_arity("bf.reserve"));
    }
    let (strength, capacity) = rate_and_capacity(rate, capacity)?;
    let (mut options, mut expansion, mut is_fixed) = (options.iter(), None, false);
    while let Some(option) = options.next() {
        if option.is("NONSCALING") {
            is_fixed = true;
        } else if option.is("EXPANSION") {
            let number = options.next().ok_or(Error::verbatim("ERR no expansion"))?;
            expansion = Some(number.to_i64().ok_or(Error::verbatim("ERR bad expansion"))?);
        } else {
            return Err(Error::unknown_option(option.bytes(), "EXPANSION, NONSCALING"));
        }
    }
    let expansion = match (expansion, is_fixed) {
        (None | Some(0), true) => 0,
        (Some(_), true) => return Err(Error::verbatim("Nonscaling filters cannot expand")),
        (None, false) => DEFAULT_EXPANSION,
        (Some(number), false) => within(number, &EXPANSIONS)
            .ok_or_else(|| Error::new(format!("expansion must be in the range [0, {MAX_EXPANSION}]")))?,
    };
    value::reserve::<Bloom>(ctx, name, BloomHeader::new(ctx.random(), strength, capacity, expansion))
}

fn insert(ctx: &Ctx, mut args: Args) -> Result {
    let key = args.word("key")?;
    let mut options = InsertOptions { command: "bf.insert", words: args.rest() };
    let (mut strength, mut capacity, mut expansion) = (None, DEFAULT_CAPACITY, DEFAULT_EXPANSION);
    let (mut creates, mut is_fixed) = (true, false);
    while let Some(option) = options.option()? {
        if option.is("CAPACITY") {
            let number = options.value()?.to_i64().and_then(|number| within(number, &CAPACITIES));
            capacity = number.ok_or(Error::verbatim("Bad capacity"))?;
        } else if option.is("ERROR") {
            let asked = options.value()?.to_f64().and_then(Strength::for_rate);
            strength = Some(asked.ok_or(Error::verbatim("Bad error rate"))?);
        } else if option.is("EXPANSION") {
            let number = options.value()?.to_i64().and_then(|number| within(number, &EXPANSIONS));
            expansion = number.ok_or(Error::verbatim("Bad expansion"))?;
        } else if option.is("NOCREATE") {
            creates = false;
        } else if option.is("NONSCALING") {
            is_fixed = true;
        } else {
            return Err(UNKNOWN_ARGUMENT);
        }
    }
    let expansion = if is_fixed { 0 } else { expansion };
    let header =
        |seed| BloomHeader::new(seed, strength.unwrap_or_else(default_strength), capacity, expansion);
    let or_create = creates.then_some(&header as _);
    Add { key, items: options.words, or_create, only_new: false, stops_when_full: true }.many::<Bloom>(ctx)
}

/// What INFO tells of a Bloom filter, counting or not, besides its size and layers.
pub(super) struct Facts {
    pub capacity: u64,
    pub items: u64,
    pub expansion: Option<u16>,
}

pub(super) fn info<F: Family>(ctx: &Ctx, mut args: Args, command: &str, facts: fn(&F) -> Facts) -> Result {
    let (name, wanted @ ([] | [_])) = (args.word("key")?, args.rest()) else {
        return Err(wrong_arity(command));
    };
    let key = ctx.read(name);
    let filter = require::<F>(&key)?;
    let Facts { capacity, items, expansion } = facts(filter);
    let all = [
        ("CAPACITY", c"Capacity", Some(capacity)),
        ("SIZE", c"Size", Some(filter.bytes() as u64)),
        ("FILTERS", c"Number of filters", Some(filter.tables().len() as u64)),
        ("ITEMS", c"Number of items inserted", Some(items)),
        ("EXPANSION", c"Expansion rate", expansion.map(u64::from)),
    ];
    let mut fields = &all[..];
    if let [wanted] = wanted {
        let field = all.iter().find(|(word, ..)| wanted.is(word));
        fields = std::slice::from_ref(field.ok_or(Error::verbatim("Invalid information value"))?);
        if !ctx.is_resp3() {
            ctx.reply(vec![fields[0].2]);
            return Ok(());
        }
    }
    ctx.reply_map(fields.len());
    for &(_, label, value) in fields {
        ctx.reply(Simple(label));
        ctx.reply(value);
    }
    Ok(())
}

fn card(ctx: &Ctx, mut args: Args) -> Result {
    ctx.reply(find(&ctx.read(args.word("key")?))?.map_or(0, Bloom::items));
    Ok(())
}

pub(super) fn scan_dump<F: Family>(ctx: &Ctx, mut args: Args) -> Result {
    let key = ctx.read(args.word("key")?);
    let value = key.get::<FilterValue<F>>()?.ok_or(NOT_FOUND)?;
    let iterator =
        args.word("iterator")?.to_i64().ok_or(Error::verbatim("Second argument must be numeric"))?;
    dump::reply_chunk(ctx, dump::next_chunk(ctx, value, iterator)?, Some(b""));
    Ok(())
}

pub(super) fn load_chunk<F: Family>(ctx: &Ctx, mut args: Args) -> Result {
    const BAD: &str = "ERR received bad data";
    let (name, iterator) = (args.word("key")?, args.word("iterator")?.to_i64());
    let iterator = iterator.ok_or(Error::verbatim("ERR Second argument must be numeric"))?;
    let wording = Wording { bad_header: BAD, bad_chunk: BAD, key_is_taken: Error::verbatim(BAD) };
    dump::load_chunk::<F>(ctx, name, iterator, args.word("data")?, wording)
}

fn debug(ctx: &Ctx, mut args: Args) -> Result {
    let key = ctx.read(args.word("key")?);
    let filter = require::<Bloom>(&key)?;
    ctx.reply_array(1 + filter.tables().len());
    ctx.reply(format!("size:{}", filter.items()).as_str());
    for layer in filter.layers() {
        let (bytes, bits, hashes, capacity) = (layer.bytes, layer.bytes * 8, layer.hashes, layer.capacity);
        let shape = format!("bytes:{bytes} bits:{bits} hashes:{hashes} hashwidth:128 capacity:{capacity}");
        ctx.reply(format!("{shape} size:{} ratio:{:.2e}", layer.items, layer.rate).as_str());
    }
    Ok(())
}
