//! Which `Prefixed` commands are also registered without their prefix.
//!
//! RedisBloom stops the server's start if it finds one of its names taken, and CONFIG REWRITE writes the
//! `loadmodule` lines in any order. So a family that was left to another module is noted in a setting, which
//! CONFIG REWRITE writes too.

use std::io::{Error, ErrorKind};

use super::{Command, Ctx, Level, OwnedStr, Setting};

pub struct ShortNames {
    pub all: &'static Setting,
    /// What the names of a family start with, and its own setting.
    pub families: &'static [(&'static str, &'static Setting)],
}

impl ShortNames {
    /// A family is left whole: the commands of two modules cannot share a filter, and the other module's next
    /// release may want more of the names.
    pub(super) fn leave_taken_families(&self, ctx: &Ctx, commands: &[&Command]) {
        for (start, setting) in self.families {
            let mut names =
                commands.iter().map(|command| command.name).filter(|name| name.starts_with(start));
            if self.all.is_on()
                && setting.is_on()
                && let Some(name) = names.find(|name| is_taken(ctx, name))
            {
                setting.turn_off();
                ctx.log(Level::Notice, &format!("another module has {name}, so {} is now no", setting.name));
            }
        }
    }

    pub(super) fn includes(&self, command: &Command) -> bool {
        self.all.is_on()
            && self.families.iter().any(|(start, setting)| command.name.starts_with(start) && setting.is_on())
    }
}

/// Creating the command would tell too, but cannot be undone.
fn is_taken(ctx: &Ctx, name: &str) -> bool {
    let (name, mut key_count) = (OwnedStr::new(name.as_bytes()), 0);
    // SAFETY: the context and the one word are live. The result is ours to free; if it is null, `errno` is set.
    unsafe {
        let keys = api!(RedisModule_GetCommandKeys)(ctx.raw, &mut name.raw(), 1, &mut key_count);
        let is_unknown = keys.is_null() && Error::last_os_error().kind() == ErrorKind::NotFound;
        api!(RedisModule_Free)(keys.cast());
        !is_unknown
    }
}
