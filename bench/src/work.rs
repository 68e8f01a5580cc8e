//! Operations written as commands and the replies they must get. A reply that differs fails the row.
//!
//! | in a command | stands for |
//! |---|---|
//! | `text{n}` | the text and the operation's number, which is never used twice |
//! | `text{any}` | the text and the number of a random prepared key |
//! | `{value}`, `{token}` | the row's value; a lock token as long as a UUID, unique to the operation |
//! | `{part}` | the start of the value, 10 bytes or more, of a length that varies with the operation |
//! | `{0}`, `{1}` and so on | that element of the previous round trip's last reply |
//! | `{stock}` | the next thousand of the items that a filter is prepared with |
//! | `{known}`, `{unknown}`, `{mixed}` | a batch of those items, of others, or of both at random |
//! | `{new}` | a batch of items to add |
//! | `name.lua` | the script's SHA-1 |
//! | `@name key` | the command that the side's library was recorded sending, for this key |
//!
//! A reply is written as its elements: text, a number, `nil`, `_` for anything, `{int}`, `{positive}`, `{value}`, `...` for any
//! that are left, or `{answers}` for a filter's answers about the command's items. Commas join an inner array's.

use std::cell::Cell;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use redis_protocol::resp2::types::Resp2Frame;
use xxhash_rust::xxh3::xxh3_64;

use crate::connection::{Connection, Reply};
use crate::recording;

pub const SCRIPTS: [(&str, &str); 1] = [("delete-if-equal.lua", include_str!("../lua/delete-if-equal.lua"))];
pub const STOCK_BATCH: u64 = 1000;

#[derive(Clone, Copy)]
pub struct Scale {
    /// Keys, filter items or lock holders that exist before the clock starts.
    pub keys: u64,
    pub value_bytes: u64,
    pub batch: u64,
}

/// One or more round trips, each of one or more commands.
#[derive(Clone)]
pub struct Operation(pub Vec<Vec<Call>>);

pub fn op(command: &str, reply: &str) -> Operation {
    Operation(Vec::new()).then(command, reply)
}

impl Operation {
    /// Adds a command that is sent once the earlier ones are answered.
    pub fn then(mut self, command: &str, reply: &str) -> Self {
        self.0.push(Vec::new());
        self.and(command, reply)
    }

    /// Adds a command that is sent together with the one before.
    pub fn and(mut self, command: &str, reply: &str) -> Self {
        self.0.last_mut().expect("`op` makes a round trip").push(Call {
            text: command.to_owned(),
            command: command.split(' ').map(Word::parse).collect(),
            reply: Pattern::parse(reply),
            busy: None,
        });
        self
    }

    /// Names the reply with which the last command says "ask again".
    pub fn or_busy(mut self, reply: &str) -> Self {
        self.0.iter_mut().flatten().last().expect("`op` makes a call").busy = Some(Pattern::parse(reply));
        self
    }

    pub fn load_script(script: &str) -> Self {
        let mut operation = op("SCRIPT LOAD", "...");
        operation.0[0][0].command.push(Word::Text(script.into()));
        operation
    }

    /// Replaces each `@name key` with the recorded command, moved to that key and the row's value.
    pub fn replay(&mut self, recorded: impl Fn(&str) -> Option<Vec<String>>) {
        for call in self.0.iter_mut().flatten() {
            let [Word::Text(name), key] = &call.command[..] else { continue };
            let Some(mut command) = recorded(name) else { continue };
            let in_page = |word: &str| word.starts_with(recording::PAGE_KEY_PREFIX);
            command.dedup_by(|word, earlier| in_page(word) && in_page(earlier));
            let moved = |word: &String| match (word.split_once(recording::KEY), key) {
                (Some(("", "")), _) => key.clone(),
                (Some((before, after)), Word::Numbered(text)) => {
                    Word::Within(format!("{before}{text}"), after.into())
                }
                (Some(_), _) => panic!("only a `{{n}}` key can be part of another name"),
                _ if in_page(word) => key.clone(),
                _ if word.as_bytes() == recording::VALUE => Word::Value,
                _ => Word::Text(word.clone()),
            };
            call.command = command.iter().map(moved).collect();
            call.text = format!("{} {}", command[0], call.text);
        }
    }

    pub fn command_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().filter_map(|call| call.text.split(' ').next())
    }
}

#[derive(Clone)]
pub struct Call {
    text: String,
    command: Vec<Word>,
    reply: Vec<Pattern>,
    busy: Option<Vec<Pattern>>,
}

#[derive(Clone)]
enum Word {
    Text(String),
    Numbered(String),
    /// The number, between two texts.
    Within(String, String),
    AnyKey(String),
    Value,
    Part,
    Echo(usize),
    Items(Items),
}

#[derive(Clone, Copy, PartialEq)]
enum Items {
    Stock,
    New,
    Known,
    Unknown,
    Mixed,
}

impl Word {
    fn parse(word: &str) -> Self {
        if let Some((_, script)) = SCRIPTS.iter().find(|(name, _)| *name == word) {
            return Self::Text(sha1_smol::Sha1::from(script).hexdigest());
        }
        let Some((text, placeholder)) = word.split_once('{') else { return Self::Text(word.to_owned()) };
        match placeholder.trim_end_matches('}') {
            "n" => Self::Numbered(text.to_owned()),
            "any" => Self::AnyKey(text.to_owned()),
            "token" => Self::Numbered("7c9e6679-7425-40de-944b-e07fc1".to_owned()),
            "value" => Self::Value,
            "part" => Self::Part,
            "stock" => Self::Items(Items::Stock),
            "new" => Self::Items(Items::New),
            "known" => Self::Items(Items::Known),
            "unknown" => Self::Items(Items::Unknown),
            "mixed" => Self::Items(Items::Mixed),
            index => Self::Echo(index.parse().expect("a placeholder from the table above")),
        }
    }
}

impl Items {
    /// What kind the item at `position` is: never `Mixed`.
    fn at(self, position: u64) -> Self {
        match self {
            Self::Mixed if random(position) >> 63 == 0 => Self::Known,
            Self::Mixed => Self::Unknown,
            kind => kind,
        }
    }
}

#[derive(Clone, PartialEq)]
enum Pattern {
    Text(String),
    Number(i64),
    Nil,
    Any,
    Integer,
    Positive,
    Value,
    Answers,
    Rest,
    Array(Vec<Pattern>),
}

impl Pattern {
    fn parse(reply: &str) -> Vec<Self> {
        let parse = |word: &str| match word {
            "nil" => Self::Nil,
            "_" => Self::Any,
            "{int}" => Self::Integer,
            "{positive}" => Self::Positive,
            "{value}" => Self::Value,
            "{answers}" => Self::Answers,
            "..." => Self::Rest,
            _ if word.contains(',') => Self::Array(Self::parse(&word.replace(',', " "))),
            _ => word.parse().map_or_else(|_| Self::Text(word.to_owned()), Self::Number),
        };
        reply.split(' ').map(parse).collect()
    }
}

/// The same on every side and in every run.
fn random(position: u64) -> u64 {
    xxh3_64(&position.to_le_bytes())
}

fn elements(reply: &Reply) -> &[Reply] {
    if let Reply::Array(elements) = reply { elements } else { std::slice::from_ref(reply) }
}

/// Sends operations at one scale and checks their replies.
pub struct Driver {
    scale: Scale,
    value: Vec<u8>,
    next_number: Cell<u64>,
    strangers: Cell<u64>,
    false_positives: Cell<u64>,
}

impl Driver {
    pub fn new(scale: Scale) -> Self {
        Self {
            scale,
            value: (0..scale.value_bytes).map(|position| random(position) as u8).collect(),
            next_number: Cell::new(scale.keys),
            strangers: Cell::new(0),
            false_positives: Cell::new(0),
        }
    }

    pub fn keys(&self) -> u64 {
        self.scale.keys
    }

    /// Operation numbers that nothing has used, preparation included.
    pub fn take_numbers(&self, count: u64) -> Range<u64> {
        let first = self.next_number.replace(self.next_number.get() + count);
        first..first + count
    }

    /// Operations in flight at once: 200, or as many as make about a megabyte.
    pub fn depth(&self) -> u64 {
        (1_000_000 / self.scale.value_bytes.max(self.scale.batch * 20)).clamp(1, 200)
    }

    pub async fn pipeline(&self, connection: &mut Connection, op: &Operation, all: Range<u64>) -> Result<()> {
        self.pipeline_at(self.depth(), connection, op, all).await
    }

    pub async fn pipeline_at(
        &self,
        depth: u64,
        connection: &mut Connection,
        op: &Operation,
        all: Range<u64>,
    ) -> Result<()> {
        for first in all.clone().step_by(depth as usize) {
            let numbers = first..all.end.min(first + depth);
            let mut replies = Vec::new();
            for calls in &op.0 {
                replies =
                    self.exchange(connection, calls, numbers.clone(), &replies).await?.context("busy")?;
            }
        }
        Ok(())
    }

    /// One round trip for all of `numbers`. Returns each one's last reply, or `None` if told to ask again.
    pub async fn exchange(
        &self,
        connection: &mut Connection,
        calls: &[Call],
        numbers: Range<u64>,
        previous: &[Reply],
    ) -> Result<Option<Vec<Reply>>> {
        self.send(connection, calls, numbers.clone(), previous).await?;
        self.receive(connection, calls, numbers).await
    }

    pub async fn send(
        &self,
        connection: &mut Connection,
        calls: &[Call],
        numbers: Range<u64>,
        previous: &[Reply],
    ) -> Result<()> {
        for (index, number) in numbers.enumerate() {
            for call in calls {
                self.write(connection, call, number, previous.get(index).map_or(&[], elements))?;
            }
        }
        connection.send().await
    }

    pub async fn receive(
        &self,
        connection: &mut Connection,
        calls: &[Call],
        numbers: Range<u64>,
    ) -> Result<Option<Vec<Reply>>> {
        let mut last_replies = Vec::new();
        for number in numbers {
            let mut reply = Reply::Null;
            for call in calls {
                reply = connection.receive().await?;
                if call.busy.as_ref().is_some_and(|busy| self.fits(busy, call, number, elements(&reply))) {
                    return Ok(None);
                }
                self.check(call, number, &reply)?;
            }
            last_replies.push(reply);
        }
        Ok(Some(last_replies))
    }

    fn positions(&self, items: Items, number: u64) -> Range<u64> {
        let batch = if items == Items::Stock { STOCK_BATCH } else { self.scale.batch };
        number * batch..(number + 1) * batch
    }

    fn write(&self, connection: &mut Connection, call: &Call, number: u64, previous: &[Reply]) -> Result<()> {
        let width = |word: &Word| match word {
            Word::Items(items) => self.positions(*items, number).count(),
            _ => 1,
        };
        let numbered = |connection: &mut Connection, text: &str, number: u64| {
            connection.argument(&[text.as_bytes(), itoa::Buffer::new().format(number).as_bytes()]);
        };
        connection.begin_command(call.command.iter().map(width).sum());
        for word in &call.command {
            match word {
                Word::Text(text) => connection.argument(&[text.as_bytes()]),
                Word::Numbered(text) => numbered(connection, text, number),
                Word::AnyKey(text) => numbered(connection, text, random(number) % self.scale.keys),
                Word::Within(before, after) => {
                    connection
                        .argument(&[before, itoa::Buffer::new().format(number), after].map(str::as_bytes));
                }
                Word::Value => connection.argument(&[&self.value]),
                Word::Part => {
                    let length = 10 + random(number) % (self.scale.value_bytes - 9);
                    connection.argument(&[&self.value[..length as usize]]);
                }
                Word::Echo(index) => match previous.get(*index) {
                    Some(Reply::Integer(integer)) => numbered(connection, "", u64::try_from(*integer)?),
                    Some(Reply::BulkString(bytes)) => connection.argument(&[bytes]),
                    other => bail!("`{}` cannot send back {other:?}", call.text),
                },
                Word::Items(items) => {
                    for position in self.positions(*items, number) {
                        match items.at(position) {
                            Items::Stock => numbered(connection, "item:", position),
                            Items::Known => numbered(connection, "item:", random(position) % self.scale.keys),
                            Items::New => numbered(connection, "next:", position),
                            _ => numbered(connection, "none:", position),
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn check(&self, call: &Call, number: u64, reply: &Reply) -> Result<()> {
        if !self.fits(&call.reply, call, number, elements(reply)) {
            let show = |element: &Reply| match element.as_bytes() {
                Some(bytes) => format!("{:.100}", bytes.escape_ascii().to_string()),
                None => format!("{element:?}"),
            };
            let shown: Vec<_> = elements(reply).iter().take(8).map(show).collect();
            bail!("`{}` answered {}", call.text, shown.join(" "));
        }
        // No filter here is set up to err more than 2% of the time; the constant allows for small samples.
        let (wrong, asked) = (self.false_positives.get(), self.strangers.get());
        ensure!(wrong <= 20 + asked / 20, "`{}` knew {wrong} of {asked} items never added", call.text);
        Ok(())
    }

    fn fits(&self, patterns: &[Pattern], call: &Call, number: u64, elements: &[Reply]) -> bool {
        let mut elements = elements.iter();
        patterns.iter().all(|pattern| match pattern {
            Pattern::Rest => !elements.any(|element| matches!(element, Reply::Error(_))),
            Pattern::Answers => self.answers_fit(call, number, std::mem::take(&mut elements).as_slice()),
            _ => match (pattern, elements.next()) {
                (Pattern::Nil, Some(Reply::Null)) | (Pattern::Integer, Some(Reply::Integer(_))) => true,
                (Pattern::Any, Some(_)) => true,
                (Pattern::Positive, Some(Reply::Integer(integer))) => *integer > 0,
                (Pattern::Number(expected), Some(Reply::Integer(integer))) => expected == integer,
                (Pattern::Value, Some(Reply::BulkString(bytes))) => *bytes == self.value,
                (Pattern::Text(text), Some(Reply::SimpleString(bytes) | Reply::BulkString(bytes))) => {
                    text.as_bytes() == bytes
                }
                (Pattern::Array(inner), Some(Reply::Array(parts))) => self.fits(inner, call, number, parts),
                _ => false,
            },
        }) && elements.next().is_none()
    }

    /// A known item must be found. Any other may be mistaken for a known one, which is counted.
    fn answers_fit(&self, call: &Call, number: u64, answers: &[Reply]) -> bool {
        let Some(&Word::Items(items)) = call.command.last() else { return false };
        let positions = self.positions(items, number);
        answers.len() == positions.clone().count()
            && positions.zip(answers).all(|(position, answer)| match (items.at(position), answer) {
                (Items::Known, answer) => *answer == Reply::Integer(1),
                (kind, &Reply::Integer(answer @ (0 | 1))) => {
                    // A look-up says "seen" with 1, an add with 0.
                    let seen = (answer == 1) == (kind == Items::Unknown);
                    self.strangers.update(|count| count + 1);
                    self.false_positives.update(|count| count + u64::from(seen));
                    true
                }
                _ => false,
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(op: &Operation, reply: Vec<Reply>) -> bool {
        let driver = Driver::new(Scale { keys: 10, value_bytes: 3, batch: 100 });
        driver.check(&op.0[0][0], 0, &Reply::Array(reply)).is_ok()
    }

    #[test]
    fn a_reply_must_fit_in_every_element() {
        let read = op("READ", "hit {positive}");
        let hit = || Reply::SimpleString("hit".into());
        assert!(accepts(&read, vec![hit(), Reply::Integer(1)]));
        assert!(!accepts(&read, vec![hit(), Reply::Integer(0)]));
        assert!(!accepts(&read, vec![hit()]));
        assert!(!accepts(&read, vec![hit(), Reply::Integer(1), Reply::Null]));
        assert!(!accepts(&read, vec![Reply::Error("hit".into()), Reply::Integer(1)]));
        assert!(!accepts(&op("GET", "{value}"), vec![Reply::BulkString("abc".into())]));
        assert!(!accepts(&op("INFO", "..."), vec![Reply::Error("ERR".into())]));
    }

    #[test]
    fn an_inner_array_must_fit_too() {
        let page = op("READ", "1,nil");
        assert!(accepts(&page, vec![Reply::Array(vec![Reply::Integer(1), Reply::Null])]));
        assert!(!accepts(&page, vec![Reply::Array(vec![Reply::Null, Reply::Null])]));
    }

    #[test]
    fn a_replay_moves_the_names_that_are_made_from_the_key() {
        let mut unlock = op("@unlock lock:{n}", "1");
        unlock
            .replay(|_| Some(["EVALSHA", "key:recorded", "latch:{key:recorded}:7"].map(String::from).into()));
        let [_, Word::Numbered(key), Word::Within(before, after)] = &unlock.0[0][0].command[..] else {
            panic!("the key was left as recorded")
        };
        assert_eq!([key, before, after], ["lock:", "latch:{lock:", "}:7"]);
    }

    #[test]
    fn a_filter_that_always_says_the_same_is_caught() {
        let probe = op("MEXISTS {mixed}", "{answers}");
        let truth = (0..100).map(|at| Reply::Integer((Items::Mixed.at(at) == Items::Known).into()));
        assert!(accepts(&probe, truth.collect()));
        assert!(!accepts(&probe, vec![Reply::Integer(0); 100]));
        assert!(!accepts(&probe, vec![Reply::Integer(1); 100]));
        assert!(!accepts(&op("MADD {new}", "{answers}"), vec![Reply::Integer(0); 100]));
    }
}
