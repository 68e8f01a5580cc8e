//! The one stored form of a filter: a sequence of chunks, for RDB, AOF, SCANDUMP and replication alike.
//!
//! ```text
//! chunk = "CWF" version:u8 kind:u8 number:u32 payload checksum:u64        little-endian
//! ```
//!
//! Chunk 1 holds the header. The later ones hold the tables in order, each chunk a part of one table. Their
//! checksums are seeded with the filter's seed and revision, so a chunk of another filter, or of this one after
//! a change that matters, is refused like a damaged one.
//!
//! A filter with a mark has chunks of version 2. The mark is in chunk 1, so it is no newer than any table that
//! is dumped after it, and it shows only once they are all loaded. Every other chunk starts with the filter's
//! progress, which keeps a mark from being joined to tables that are older than it.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::table::{self, LINE_BYTES};
use super::{Budget, Filter, FilterKind, Header, Mark, Refusal, Table, unlimited};

const MAGIC: &[u8; 3] = b"CWF";
const UNMARKED: u8 = 1;
const MARKED: u8 = 2;
/// 512 KiB, half of the lowest `proto-max-bulk-len` that a server can have.
const CHUNK_LINES: usize = 8192;
/// The number of the chunk that holds the header.
pub const FIRST: u32 = 1;
/// The number of the chunk that moves the mark of a whole filter. It is replicated, and is part of no dump.
pub const MARK: u32 = 0;

/// The newest format that a kind of filter has.
pub const fn version<F: Filter>() -> u8 {
    if F::CATCHES_UP { MARKED } else { UNMARKED }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error("this is not a chunk of a filter")]
    NotAChunk,
    #[error("this dump is in RedisBloom's format, which cachewall cannot read; add the items again")]
    RedisBloom,
    #[error("the chunk has format version {0}, which this version of cachewall cannot read")]
    Version(u8),
    #[error("the chunk belongs to another kind of filter")]
    OtherKind,
    #[error("the chunk is damaged or belongs to another dump")]
    Damaged,
    #[error("chunks must be loaded in order, and number {0} is next")]
    OutOfOrder(u32),
    #[error("the filter is already complete")]
    Complete,
    #[error("the filter may lack items that the mark covers")]
    BehindMark,
    #[error("there is no memory for the filter")]
    Refused(Refusal),
}

#[derive(Serialize, Deserialize)]
struct Opening<H> {
    header: H,
    /// The tables are all zero and no chunk follows. This is how a new filter is replicated.
    blank: bool,
}

/// A filter, or the part of one that has been loaded so far. The part answers no questions about items.
pub enum Image<F: Filter> {
    Whole(F),
    Partial(Partial<F::Header>),
}

pub struct Partial<H> {
    header: H,
    /// What each table's length will be.
    lines: Vec<usize>,
    tables: Vec<Table>,
}

/// The chunk that makes an empty filter with this header.
pub fn blank<F: Filter>(header: &F::Header) -> Vec<u8> {
    opening::<F>(header, true)
}

/// The chunk that gives `mark` to a copy of this filter, if that has stored the same items.
pub fn marking<F: Filter>(header: &F::Header, mark: &Mark) -> Vec<u8> {
    seal(MARKED, F::KIND, MARK, &[&header.progress().to_le_bytes(), mark.bytes()], stamp(header))
}

impl<F: Filter> Image<F> {
    /// Starts from the first chunk of a dump. Only a blank filter takes its memory at once, but `budget` is asked
    /// now for all that the filter will need.
    pub fn open(chunk: &[u8], budget: Budget) -> Result<Self, LoadError> {
        let Opening { header, blank } = read_opening::<F>(chunk)?;
        let lines = header.table_lines().ok_or(LoadError::Damaged)?;
        if blank {
            return F::create(header, budget).map(Self::Whole).map_err(LoadError::Refused);
        }
        let bytes = lines.iter().map(|&lines| (lines * LINE_BYTES) as u64).sum();
        budget(bytes, bytes).map_err(LoadError::Refused)?;
        Ok(Self::Partial(Partial { header, tables: lines.iter().map(|_| Table::default()).collect(), lines }))
    }

    /// Starts from the first chunk of a stored value. No limit applies, because what was once stored must load
    /// again; in return, memory is only taken as data arrives.
    pub fn open_stored(chunk: &[u8]) -> Result<Self, LoadError> {
        if read_opening::<F>(chunk)?.blank {
            return Err(LoadError::Damaged);
        }
        Self::open(chunk, &unlimited)
    }

    /// Takes the next chunk, or refuses it and changes nothing.
    pub fn load(&mut self, chunk: &[u8]) -> Result<(), LoadError> {
        self.load_as(self.chunks() + 1, chunk)
    }

    /// Like `load`, for a chunk that its sender says has the number `said`, which may be `MARK`.
    pub fn load_as(&mut self, said: u32, chunk: &[u8]) -> Result<(), LoadError> {
        let Unsealed { version, number, payload } = unseal::<F>(chunk, self.stamp())?;
        let (progress, data) = match (version, payload.split_first_chunk()) {
            (UNMARKED, _) => (None, payload),
            (_, Some((progress, data))) => (Some(u64::from_le_bytes(*progress)), data),
            (_, None) => return Err(LoadError::Damaged),
        };
        if let (Self::Whole(filter), MARK, MARK, Some(progress)) = (&mut *self, said, number, progress) {
            let mark = Mark::new(data).ok_or(LoadError::Damaged)?;
            // A replay of the adds before it may have had one refused.
            if progress != filter.header().progress() {
                return Err(LoadError::BehindMark);
            }
            filter.set_mark(mark);
            return Ok(());
        }
        let next = self.chunks() + 1;
        let Self::Partial(Partial { header, lines, tables }) = self else { return Err(LoadError::Complete) };
        if number != next || said != next {
            return Err(LoadError::OutOfOrder(next));
        }
        if header.mark().is_some() && progress < Some(header.progress()) {
            return Err(LoadError::BehindMark);
        }
        let unfinished = |tables: &[Table]| (0..lines.len()).find(|&at| tables[at].0.len() < lines[at]);
        let at = unfinished(tables).ok_or(LoadError::Complete)?;
        if data.len() != (lines[at] - tables[at].0.len()).min(CHUNK_LINES) * LINE_BYTES {
            return Err(LoadError::Damaged);
        }
        tables[at].extend(data, lines[at]).map_err(LoadError::Refused)?;
        if unfinished(tables).is_none() {
            *self = Self::Whole(F::assemble(header.clone(), std::mem::take(tables)));
        }
        Ok(())
    }

    /// The number of the last chunk.
    pub fn chunks(&self) -> u32 {
        FIRST + self.parts().1.iter().map(|table| table.0.len().div_ceil(CHUNK_LINES) as u32).sum::<u32>()
    }

    pub fn chunk(&self, number: u32) -> Option<Vec<u8>> {
        let (header, tables) = self.parts();
        if number == FIRST {
            return Some(opening::<F>(header, false));
        }
        let mut skip = number.checked_sub(FIRST + 1)? as usize;
        for table in tables {
            let mut pieces = table.cells::<u8>().chunks(CHUNK_LINES * LINE_BYTES);
            let count = pieces.len();
            if let Some(piece) = pieces.nth(skip) {
                let progress = header.progress().to_le_bytes();
                return Some(match header.mark() {
                    None => seal(UNMARKED, F::KIND, number, &[piece], self.stamp()),
                    Some(_) => seal(MARKED, F::KIND, number, &[&progress, piece], self.stamp()),
                });
            }
            skip -= count;
        }
        None
    }

    /// Every chunk with its number.
    pub fn dump(&self) -> impl Iterator<Item = (u32, Vec<u8>)> {
        (FIRST..).map_while(|number| Some((number, self.chunk(number)?)))
    }

    /// The same for as long as chunks dumped at different times fit together.
    pub fn stamp(&self) -> u64 {
        stamp(self.parts().0)
    }

    /// A part has none, since it lacks what the mark covers.
    pub fn mark(&self) -> Option<&Mark> {
        let Self::Whole(filter) = self else { return None };
        filter.header().mark()
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Whole(filter) => filter.bytes(),
            Self::Partial(partial) => size_of::<Self>() + table::bytes(&partial.tables),
        }
    }

    pub fn try_clone(&self) -> Result<Self, Refusal> {
        let (header, tables) = self.parts();
        let (header, tables) =
            (header.clone(), tables.iter().map(Table::try_clone).collect::<Result<_, _>>()?);
        Ok(match self {
            Self::Whole(_) => Self::Whole(F::assemble(header, tables)),
            Self::Partial(partial) => Self::Partial(Partial { header, lines: partial.lines.clone(), tables }),
        })
    }

    fn parts(&self) -> (&F::Header, &[Table]) {
        match self {
            Self::Whole(filter) => (filter.header(), filter.tables()),
            Self::Partial(partial) => (&partial.header, &partial.tables),
        }
    }
}

fn stamp(header: &impl Header) -> u64 {
    xxh3_64_with_seed(&header.revision().to_le_bytes(), header.seed())
}

/// A filter with a mark is never blank: the mark takes the place of that flag.
fn opening<F: Filter>(header: &F::Header, blank: bool) -> Vec<u8> {
    let (version, payload) = match header.mark() {
        None => (UNMARKED, postcard::to_vec(&Opening { header, blank })),
        Some(mark) => (MARKED, postcard::to_vec(&(header, mark.bytes()))),
    };
    seal(version, F::KIND, FIRST, &[&payload.expect("a header is plain numbers and bytes")], 0)
}

fn read_opening<F: Filter>(chunk: &[u8]) -> Result<Opening<F::Header>, LoadError> {
    let Unsealed { version, number: FIRST, payload } = unseal::<F>(chunk, 0)? else {
        return Err(LoadError::Damaged);
    };
    if version == UNMARKED {
        return decode(payload);
    }
    let (mut header, mark): (F::Header, &[u8]) = decode(payload)?;
    header.set_mark(Mark::new(mark).ok_or(LoadError::Damaged)?);
    Ok(Opening { header, blank: false })
}

fn decode<'a, T: Deserialize<'a>>(payload: &'a [u8]) -> Result<T, LoadError> {
    match postcard::take_from_bytes(payload) {
        Ok((decoded, [])) => Ok(decoded),
        _ => Err(LoadError::Damaged),
    }
}

/// The payload is given in parts, so that a table's is copied only once.
pub(super) fn seal(version: u8, kind: FilterKind, number: u32, payload: &[&[u8]], stamp: u64) -> Vec<u8> {
    const CHECKSUM: &[u8] = &[0; 8];
    let frame: [&[u8]; 3] = [MAGIC, &[version, kind as u8], &number.to_le_bytes()];
    let mut chunk = [&frame, payload, &[CHECKSUM]].concat().concat();
    let end = chunk.len() - CHECKSUM.len();
    let checksum = xxh3_64_with_seed(&chunk[..end], stamp);
    chunk[end..].copy_from_slice(&checksum.to_le_bytes());
    chunk
}

struct Unsealed<'a> {
    version: u8,
    number: u32,
    payload: &'a [u8],
}

fn unseal<F: Filter>(chunk: &[u8], stamp: u64) -> Result<Unsealed<'_>, LoadError> {
    if !chunk.starts_with(MAGIC) {
        return Err(if is_redisbloom_header(chunk) { LoadError::RedisBloom } else { LoadError::NotAChunk });
    }
    let (body, checksum) = chunk.split_last_chunk().ok_or(LoadError::Damaged)?;
    let (&[_, _, _, version, its_kind], rest) = body.split_first_chunk().ok_or(LoadError::Damaged)?;
    let (number, payload) = rest.split_first_chunk().ok_or(LoadError::Damaged)?;
    if (UNMARKED..=MARKED).contains(&version) && its_kind != F::KIND as u8 {
        Err(LoadError::OtherKind)
    } else if !(UNMARKED..=self::version::<F>()).contains(&version) {
        Err(LoadError::Version(version))
    } else if xxh3_64_with_seed(body, stamp) != u64::from_le_bytes(*checksum) {
        Err(LoadError::Damaged)
    } else {
        Ok(Unsealed { version, number: u32::from_le_bytes(*number), payload })
    }
}

/// RedisBloom's headers have no magic number, but a length that goes with their count of tables: for a Bloom
/// filter 20 bytes and 53 a table, with the count at byte 8; for a cuckoo filter 38, with the count at byte 24.
fn is_redisbloom_header(chunk: &[u8]) -> bool {
    let count_at = |at: usize| Some(u64::from(u32::from_le_bytes(*chunk.get(at..)?.first_chunk()?)));
    count_at(8).is_some_and(|tables| tables > 0 && chunk.len() as u64 == 20 + 53 * tables)
        || chunk.len() == 38 && count_at(24).is_some_and(|tables| (1..=u16::MAX.into()).contains(&tables))
}
