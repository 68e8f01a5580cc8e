//! A command's one declaration.

use super::params::{Param, fewest_words};
use super::{Args, Ctx, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// May write. Without it a command is read-only.
    Write,
    /// The server refuses it when memory is full. Commands that can work then ask `Ctx::memory_full`.
    DenyOom,
    /// Its time can grow with the size of a value.
    Slow,
    /// Waits if the caller asks it to.
    Blocking,
    /// For operators. It touches no key, so it is neither a read nor a write.
    Admin,
    /// For the module's own use, in replication and timers.
    Internal,
    /// Cluster clients are to send it to every primary, and add up the replies.
    AllShards,
    /// Registered as `CW.` and its name, and under its name alone only if that is free and wanted.
    Prefixed,
}

pub struct Command {
    /// In upper case.
    pub name: &'static str,
    pub summary: &'static str,
    pub complexity: &'static str,
    pub flags: &'static [Flag],
    pub params: &'static [Param],
    /// A redis-cli transcript for the reference page, with `> ` before each command. A test replays it.
    pub example: &'static str,
    /// Replies, or returns an error without having replied or changed anything.
    pub handler: fn(&Ctx, Args) -> Result,
}

impl Command {
    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    pub(super) fn is_for_applications(&self) -> bool {
        !self.has(Flag::Internal) && !self.has(Flag::Admin)
    }

    fn is_read(&self) -> bool {
        !self.has(Flag::Write) && !self.has(Flag::Admin)
    }

    /// As the server counts: with the name, and negative for "at least".
    pub(super) fn arity(&self) -> i32 {
        let fewest = 1 + fewest_words(self.params) as i32;
        if self.params.iter().all(Param::has_fixed_width) { fewest } else { -fewest }
    }

    pub(super) fn server_flags(&self) -> String {
        selected([
            ("write", self.has(Flag::Write)),
            ("readonly", self.is_read()),
            ("admin", self.has(Flag::Admin)),
            ("deny-oom", self.has(Flag::DenyOom)),
            ("fast", !self.has(Flag::Slow)),
            ("blocking", self.has(Flag::Blocking)),
        ])
    }

    /// The server derives no ACL category from a module command's flags.
    pub fn acl_categories(&self) -> String {
        selected([
            ("write", self.has(Flag::Write)),
            ("read", self.is_read()),
            ("fast", !self.has(Flag::Slow)),
            ("slow", self.has(Flag::Slow)),
            ("blocking", self.has(Flag::Blocking)),
            ("admin", self.has(Flag::Admin)),
            ("dangerous", !self.is_for_applications()),
        ])
    }
}

fn selected<const N: usize>(words: [(&str, bool); N]) -> String {
    words.iter().filter_map(|(word, is_set)| is_set.then_some(*word)).collect::<Vec<_>>().join(" ")
}
