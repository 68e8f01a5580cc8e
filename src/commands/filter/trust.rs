//! CACHE.TRUST.

use super::value::{Family, FilterValue, replicate_chunk};
use crate::domain::filter::Mark;
use crate::domain::filter::bloom::Bloom;
use crate::domain::filter::counting::Counting;
use crate::domain::filter::cuckoo::Cuckoo;
use crate::domain::filter::dump::{self, Image};
use crate::domain::filter::trust::{Claim, Denial, Doubt, Marking};
use crate::domain::limits;
use crate::host::{Access, Args, Command, Ctx, Error, Flag, Key, OK, Param, Result};
use crate::options;

options!(TrustOption { Mark = "MARK", Epoch = "EPOCH" });

pub const TRUST: Command = Command {
    name: "CACHE.TRUST",
    summary: "Declares that a filter holds every id, so that reads with FILTER may be answered from it.",
    complexity: "O(1)",
    flags: &[Flag::Write],
    params: &[
        Param::key("filter", Access::Write),
        Param::bytes("bytes").option(TrustOption::Mark.token()),
        Param::integer("n").option(TrustOption::Epoch.token()),
    ],
    example: r#"
> BF.RESERVE user-ids 0.000001 100000
OK
> BF.ADD user-ids 42
(integer) 1
> CACHE.TRUST user-ids MARK 42
OK
> CACHE.GETOREXPIRE user:43 FILTER user-ids 43
1) absent
2) (nil)
3) (nil)
4) (integer) 0
"#,
    handler: trust,
};

fn trust(ctx: &Ctx, mut args: Args) -> Result {
    let (name, mut mark, mut epoch) = (args.word("filter")?, None, None);
    let too_long = || Error::new(format!("MARK bytes must be at most {} bytes long", Mark::MAX_BYTES));
    while let Some(option) = args.option()? {
        match option {
            TrustOption::Mark => mark = Some(Mark::new(args.bytes("bytes")?).ok_or_else(too_long)?),
            TrustOption::Epoch => epoch = Some(args.integer("n", limits::NUMBER)?),
        }
    }
    let key = ctx.write(name);
    if key.get::<FilterValue<Bloom>>().is_ok() {
        give::<Bloom>(key, mark, epoch)?;
    } else if key.get::<FilterValue<Cuckoo>>().is_ok() {
        give::<Cuckoo>(key, mark, epoch)?;
    } else {
        give::<Counting>(key, mark, epoch)?;
    }
    ctx.reply(OK);
    Ok(())
}

/// Only the mark is replicated, never the trust.
fn give<F: Family>(mut key: Key, mark: Option<Mark>, epoch: Option<u64>) -> Result {
    let denied = |denial| Error::new(format!("the filter cannot be trusted: {denial}"));
    let ctx = key.ctx();
    let value = key.get_mut::<FilterValue<F>>()?.ok_or_else(|| denied(Denial::Rebuild(Doubt::Missing)))?;
    let marking = match (F::CATCHES_UP, value.image.mark()) {
        (false, _) => Marking::Impossible,
        (true, None) => Marking::Unmarked,
        (true, Some(_)) => Marking::Marked,
    };
    let claim = Claim { sets_mark: mark.is_some(), epoch };
    value
        .trust
        .set(value.trust.get().give(claim, marking, ctx.generation(), ctx.is_primary()).map_err(denied)?);
    // A filter that could be trusted is whole.
    if let (Some(mark), Image::Whole(filter)) = (mark, &mut value.image) {
        let chunk = dump::marking::<F>(filter.header(), &mark);
        filter.set_mark(mark);
        replicate_chunk::<F>(&key, dump::MARK, &chunk);
        key.changed([c"cache.trust"]);
    }
    Ok(())
}
