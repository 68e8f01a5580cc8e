//! `CBF.*`: counting Bloom filters. They answer like `BF.*`, and delete and count like `CF.*`.

use std::ffi::CStr;

use super::bloom::{Facts, INFO_PARAMS, info, load_chunk, scan_dump};
use super::dump::{LOAD_PARAMS, SCAN_PARAMS};
use super::items::{Add, count, delete, exists, exists_many};
use super::syntax::*;
use super::value::{self, Events, Family, FilterValue};
use crate::domain::filter::bloom::Bloom;
use crate::domain::filter::counting::{Counting, CountingHeader};
use crate::domain::filter::dump::version;
use crate::host::{Args, Command, Ctx, DataType, Error, Param, Result};

pub static DATA_TYPE: DataType = DataType::of::<FilterValue<Counting>>(c"cw-cbloom", version::<Counting>());

impl Family for Counting {
    const NAME: &str = "counting";
    const ADD: &CStr = c"CW.CBF.ADD";
    const ADD_MANY: &CStr = c"CW.CBF.MADD";
    const LOAD_CHUNK: &CStr = c"CW.CBF.LOADCHUNK";
    const COUNTS_REPEATS: bool = true;
    const EVENTS: Events = Events { reserve: c"cbf.reserve", add: c"cbf.add", load_chunk: c"cbf.loadchunk" };
    const FULL: Error = Bloom::FULL;

    fn data_type() -> &'static DataType {
        &DATA_TYPE
    }
}

pub const COMMANDS: &[Command] = &[
    Command {
        name: "CBF.RESERVE",
        summary: "Makes an empty counting Bloom filter of fixed size, for an error rate and a number of items.",
        complexity: "O(1)",
        flags: ALLOCATES,
        params: &[NEW_KEY, Param::number("error-rate"), Param::integer("capacity")],
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
"#,
        handler: reserve,
    },
    Command {
        name: "CBF.ADD",
        summary: "Adds an item to a counting Bloom filter. Answers whether it was new, and counts it either way.",
        complexity: "O(1)",
        flags: WRITES,
        params: &[CHANGED_KEY, ITEM],
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
> CBF.ADD sessions ann
(integer) 1
> CBF.ADD sessions ann
(integer) 0
"#,
        handler: |ctx, args| Add::parse(args, None)?.one::<Counting>(ctx),
    },
    Command {
        name: "CBF.MADD",
        summary: "Adds items to a counting Bloom filter. Answers whether each was new.",
        complexity: "O(1) for each item",
        flags: WRITES,
        params: &[CHANGED_KEY, ITEMS],
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
> CBF.MADD sessions ann bob
1) (integer) 1
2) (integer) 1
"#,
        handler: |ctx, args| Add::parse(args, None)?.many::<Counting>(ctx),
    },
    Command {
        name: "CBF.EXISTS",
        summary: "Answers whether an item may be in a counting Bloom filter. A no is certain.",
        complexity: "O(1)",
        flags: READS,
        params: &[READ_KEY, ITEM],
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
> CBF.ADD sessions ann
(integer) 1
> CBF.EXISTS sessions ann
(integer) 1
"#,
        handler: exists::<Counting>,
    },
    Command {
        name: "CBF.MEXISTS",
        summary: "Answers for each item whether it may be in a counting Bloom filter.",
        complexity: "O(1) for each item",
        flags: READS,
        params: &[READ_KEY, ITEMS],
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
> CBF.ADD sessions ann
(integer) 1
> CBF.MEXISTS sessions ann eve
1) (integer) 1
2) (integer) 0
"#,
        handler: exists_many::<Counting>,
    },
    Command {
        name: "CBF.DEL",
        summary: "Takes back one add of an item. Deleting an item that was never added can remove others.",
        complexity: "O(1)",
        flags: WRITES,
        params: &[CHANGED_KEY, ITEM],
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
> CBF.ADD sessions ann
(integer) 1
> CBF.DEL sessions ann
(integer) 1
> CBF.EXISTS sessions ann
(integer) 0
"#,
        handler: |ctx, args| delete::<Counting>(ctx, args, c"CW.CBF.DEL", c"cbf.del"),
    },
    Command {
        name: "CBF.COUNT",
        summary: "Estimates how often an item is in a counting Bloom filter. 15 stands for any higher number too.",
        complexity: "O(1)",
        flags: READS,
        params: &[READ_KEY, ITEM],
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
> CBF.ADD sessions ann
(integer) 1
> CBF.COUNT sessions ann
(integer) 1
"#,
        handler: count::<Counting>,
    },
    Command {
        name: "CBF.INFO",
        summary: "Like BF.INFO, for a counting Bloom filter. Its items are its adds less its deletes.",
        complexity: "O(1)",
        flags: READS,
        params: INFO_PARAMS,
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
> CBF.ADD sessions ann
(integer) 1
> CBF.INFO sessions ITEMS
1) (integer) 1
"#,
        handler: |ctx, args| {
            info(ctx, args, "cbf.info", |filter: &Counting| Facts {
                capacity: filter.capacity(),
                items: filter.items(),
                expansion: None,
            })
        },
    },
    Command {
        name: "CBF.SCANDUMP",
        summary: "Like BF.SCANDUMP, for a counting Bloom filter.",
        complexity: "O(1): a chunk is at most 512 KiB",
        flags: READS,
        params: SCAN_PARAMS,
        example: r#"
> CBF.RESERVE sessions 0.001 1000
OK
> CBF.SCANDUMP sessions 999999999
1) (integer) 0
2) ""
"#,
        handler: scan_dump::<Counting>,
    },
    Command {
        name: "CBF.LOADCHUNK",
        summary: "Like BF.LOADCHUNK, for a counting Bloom filter.",
        complexity: "O(1) amortised",
        flags: ALLOCATES,
        params: LOAD_PARAMS,
        example: r#"
> CBF.LOADCHUNK sessions 1 not-a-chunk
(error) ERR received bad data
"#,
        handler: load_chunk::<Counting>,
    },
];

fn reserve(ctx: &Ctx, mut args: Args) -> Result {
    let name = args.word("key")?;
    let (strength, capacity) = rate_and_capacity(args.word("error-rate")?, args.word("capacity")?)?;
    value::reserve::<Counting>(ctx, name, CountingHeader::new(ctx.random(), strength, capacity))
}
