//! Seeded random calls of every command. They follow `COMMAND DOCS`, so a new command or option is covered
//! without a change here.

use std::collections::{BTreeMap, VecDeque};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Client, Reply, Server, Words};

/// Durations that no test outlives, even when jitter or a rate divides them.
pub const LASTING: &[u64] = &[1_000_000_000, 2_000_000_000];
/// Settings that make the durations last which a call leaves out.
pub const LASTING_DEFAULTS: &str =
    "cachewall.lease-ms 1000000000\ncachewall.absent-ttl-ms 1000000000\ncachewall.backoff-ms 1000000000";
/// Half of these end while a test runs.
pub const BRIEF_OR_LASTING: &[u64] = &[3, 25, 1_000_000_000, 2_000_000_000];

#[derive(Clone, PartialEq)]
pub struct Call(pub Vec<Vec<u8>>);

impl Call {
    pub fn of(command: impl Words) -> Self {
        Self(command.words().into_iter().map(Vec::from).collect())
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.0[0]).into_owned()
    }

    /// With other words in front, as for `COMMAND GETKEYS`.
    pub fn after(&self, prefix: impl Words) -> Self {
        Self([Self::of(prefix).0, self.0.clone()].concat())
    }

    /// Replaces the first of the made-up keys, which alone have a colon.
    pub fn aim_at(&mut self, key: &str) {
        if let Some(word) = self.0.iter_mut().find(|word| word.contains(&b':')) {
            *word = key.into();
        }
    }

    pub fn may_wait(&self) -> bool {
        self.name() == "LATCH.WAIT" || self.0.iter().any(|word| word.eq_ignore_ascii_case(b"MAXWAIT"))
    }
}

impl Words for &Call {
    fn words(&self) -> Vec<&[u8]> {
        self.0.words()
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.iter().try_for_each(|word| write!(out, "{:?} ", Reply::Bulk(word.clone())))
    }
}

pub struct Syntax {
    /// In upper case.
    pub name: String,
    pub is_write: bool,
    arguments: Vec<Reply>,
}

impl Syntax {
    /// `CACHE`, `LOCK`, `BF` and so on; `CW` for the module's own commands.
    pub fn family(&self) -> &str {
        family_of(&self.name)
    }
}

/// What a command's name or a made-up key starts with.
pub fn family_of(name: &str) -> &str {
    name.split(['.', ':']).next().unwrap()
}

pub struct Calls {
    pub rng: SmallRng,
    /// Without the `CW.` twins of the filter commands.
    pub commands: &'static [Syntax],
    durations: &'static [u64],
    leases: BTreeMap<Vec<u8>, i64>,
}

impl Calls {
    /// `CACHEWALL_SEED` replaces the fixed seed, to explore further.
    pub fn new(server: &Server, durations: &'static [u64]) -> Self {
        static COMMANDS: std::sync::OnceLock<Vec<Syntax>> = std::sync::OnceLock::new();
        let seed = std::env::var("CACHEWALL_SEED").map_or(1, |seed| seed.parse().unwrap());
        let commands = COMMANDS.get_or_init(|| read_syntax(&mut server.client().resp3()));
        Self { rng: SmallRng::seed_from_u64(seed), commands, durations, leases: BTreeMap::new() }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    pub fn duration(&mut self) -> u64 {
        self.pick(self.durations)
    }

    /// Each family is as likely as another, but for the cache and the locks, which have more states.
    pub fn family(&mut self) -> &'static str {
        let mut families: Vec<_> = self.commands.iter().map(Syntax::family).collect();
        families.dedup();
        families.retain(|family| *family != "CW");
        families.extend(["CACHE", "CACHE", "CACHE", "LOCK", "LOCK"]);
        self.pick(&families)
    }

    /// One of the family's few keys, and now and then another's.
    pub fn key(&mut self, family: &str) -> String {
        let family = if self.rng.random_ratio(1, 50) { self.family() } else { family };
        format!("{family}:{}", self.rng.random_range(0..3))
    }

    /// A well-formed call of any command that is meant for users.
    pub fn any(&mut self) -> Call {
        let family = self.family();
        let commands: Vec<_> = self.commands.iter().filter(|command| command.family() == family).collect();
        let command = self.pick(&commands);
        self.of(command)
    }

    pub fn of(&mut self, command: &Syntax) -> Call {
        let mut call = Call::of([&command.name]);
        command.arguments.iter().for_each(|argument| self.append(&mut call, command.family(), argument));
        call
    }

    /// Notes a lease, for a later call to end.
    pub fn learn(&mut self, call: &Call, reply: &Reply) {
        if let Reply::Array(items) = reply
            && let [Reply::Simple(_), _, Reply::Int(lease), _] = items[..]
        {
            self.leases.insert(call.0[1].clone(), lease);
        }
    }

    fn append(&mut self, call: &mut Call, family: &str, argument: &Reply) {
        let has =
            |flag| field(argument, "flags").is_some_and(|flags| flags.items().iter().any(|it| *it == flag));
        if has("optional") && !self.rng.random_ratio(1, 3) {
            return;
        }
        call.0.extend(field(argument, "token").map(|token| token.bytes().to_vec()));
        let (name, kind) = (argument.field("name").text(), argument.field("type").text());
        let parts = field(argument, "arguments").map_or(&[][..], Reply::items);
        let times = match name.as_str() {
            "tag" => String::from_utf8_lossy(call.0.last().unwrap()).parse().unwrap(),
            _ if has("multiple") => self.pick(&[1, 2, 12]),
            _ => 1,
        };
        for _ in 0..times {
            match kind.as_str() {
                "pure-token" => {}
                "block" => parts.iter().for_each(|part| self.append(call, family, part)),
                "oneof" => {
                    let choice = parts.choose(&mut self.rng).unwrap();
                    self.append(call, family, choice);
                }
                _ => call.0.push(self.value(call, family, &name, &kind).into_bytes()),
            }
        }
    }

    fn value(&mut self, call: &Call, family: &str, name: &str, kind: &str) -> String {
        match (kind, name) {
            (_, "filter") => {
                let family = self.pick(&["BF", "CF", "CBF"]);
                self.key(family)
            }
            ("key", _) => self.key(family),
            ("double", _) => self.pick(&["0.1", "0.001"]).into(),
            ("integer", "lease") => self.leases.get(&call.0[1]).unwrap_or(&1).to_string(),
            ("integer", _) if call.0.last().is_some_and(|token| token == b"SETTLE") => {
                // Only brief ones, since a test may outlive the longest.
                Some(self.duration()).filter(|ms| *ms < 100).unwrap_or(0).to_string()
            }
            (_, "tag") => format!("tag-{}", self.rng.random_range(0..40)),
            ("integer", _) if name.ends_with("ms") => self.duration().to_string(),
            ("integer", _) => self.pick(&[1, 2, 3, 4, 20]).to_string(),
            (_, "item") => format!("item-{}", self.rng.random_range(0..60)),
            _ => self.pick(&["a", "b", "", "\0\r\n%s and longer than any name that is kept inline"]).into(),
        }
    }
}

fn field<'a>(map: &'a Reply, name: &str) -> Option<&'a Reply> {
    let Reply::Map(pairs) = map else { panic!("not a map: {map:?}") };
    pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
}

fn read_syntax(client: &mut Client) -> Vec<Syntax> {
    let mut names: Vec<_> =
        client.ok("COMMAND LIST FILTERBY MODULE cachewall").items().iter().map(Reply::text).collect();
    names.retain(|name| name.matches('.').count() == 1);
    names.sort();
    let syntax = |name: String| {
        let (docs, info) = (client.ok(["COMMAND", "DOCS", &name]), client.ok(["COMMAND", "INFO", &name]));
        Syntax {
            name: name.to_uppercase(),
            is_write: info.items()[0].items()[2].items().iter().any(|flag| *flag == "write"),
            arguments: docs.field(&name).field("arguments").items().to_vec(),
        }
    };
    names.into_iter().map(syntax).collect()
}

/// Connections for the calls that may wait. Nobody reads their replies, and the oldest is closed for a new one.
#[derive(Default)]
pub struct Bystanders(VecDeque<Client>);

impl Bystanders {
    pub fn send(&mut self, server: &Server, call: &Call) {
        let mut client = server.client();
        client.send(call);
        self.0.push_front(client);
        self.0.truncate(12);
    }
}

impl Client {
    /// The replies of the calls as one transaction, in which none waits. If one is not even queued, its error.
    #[track_caller]
    pub fn atomically(&mut self, calls: &[&Call]) -> Result<Vec<Reply>, Reply> {
        let mut replies = self.pipeline([&[&Call::of("MULTI")], calls, &[&Call::of("EXEC")]].concat());
        match replies.pop() {
            Some(Reply::Array(replies)) => Ok(replies),
            _ => Err(replies.into_iter().find(Reply::is_error).expect("a reason for the abort")),
        }
    }

    /// The reply of a call that is not allowed to wait.
    #[track_caller]
    pub fn at_once(&mut self, call: &Call) -> Reply {
        self.atomically(&[call]).map_or_else(|error| error, |mut replies| replies.remove(0))
    }
}
