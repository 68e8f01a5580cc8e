//! The caller's ACL, for the keys that a command does not declare to the server.

use std::ffi::c_int;

use redis_module::raw::{self, RedisModuleUser};

use super::{API_OK, Access, Ctx, Error, OwnedStr, Result, Str, printable};
use crate::domain::key::slot;

/// Whom a command runs for. Another module has no user, and may do anything.
pub struct User(Option<OwnedStr>);

/// What a user may do at this moment.
pub struct Rights<'a> {
    /// Null if the user has been deleted.
    user: Option<*mut RedisModuleUser>,
    /// It may be deleted after the running callback.
    _while: &'a Ctx,
}

impl Ctx {
    pub fn user(&self) -> User {
        // A script's client has no connection, and on Valkey it can carry the id of a stranger's.
        // SAFETY: the context is a command's, and each string is ours or null. The second way would crash for a
        // caller without a user, so that is ruled out first.
        User(unsafe {
            let by_id =
                || api!(RedisModule_GetClientUserNameById)(self.raw, api!(RedisModule_GetClientId)(self.raw));
            let current = || {
                self.has_user().then(|| OwnedStr::adopt(api!(RedisModule_GetCurrentUserName)(self.raw)))?
            };
            self.can_block().then(|| OwnedStr::adopt(by_id())).flatten().or_else(current)
        })
    }

    /// The server looks for the user to run a command as before it looks for the command.
    #[cold]
    fn has_user(&self) -> bool {
        let reply = self.call(c"", c"vCE", &[]);
        !reply.is_some_and(|reply| String::from_utf8_lossy(reply.bytes()).contains("no user"))
    }

    pub fn check_readable(&self, key: &Str) -> Result {
        if !self.user().rights(self).allow(key, Access::Read) {
            let key = printable(key.bytes());
            return Err(Error::coded(format!("NOPERM this user has no permission to read the key '{key}'")));
        }
        Ok(())
    }

    /// Refuses what the server would, had the command declared that it reads `other` beside its `key`.
    pub fn check_second_key(&self, key: &Str, other: &Str) -> Result {
        self.check_readable(other)?;
        if self.is_cluster() && slot(key.bytes()) != slot(other.bytes()) {
            return Err(Error::verbatim("CROSSSLOT Keys in request don't hash to the same slot"));
        }
        Ok(())
    }
}

impl User {
    pub const MODULE: Self = Self(None);

    pub fn rights<'a>(&self, ctx: &'a Ctx) -> Rights<'a> {
        // SAFETY: the name is live.
        let find = |name: &OwnedStr| unsafe { api!(RedisModule_GetModuleUserFromUserName)(name.raw()) };
        Rights { user: self.0.as_ref().map(find), _while: ctx }
    }
}

impl Rights<'_> {
    pub fn allow(&self, key: &Str, access: Access) -> bool {
        let flags = match access {
            Access::Read => raw::REDISMODULE_CMD_KEY_ACCESS,
            Access::Write => raw::REDISMODULE_CMD_KEY_UPDATE,
            Access::ReadWrite => raw::REDISMODULE_CMD_KEY_ACCESS | raw::REDISMODULE_CMD_KEY_UPDATE,
        };
        // SAFETY: the key is live, and so is a user that is not null.
        self.user.is_none_or(|user| unsafe {
            !user.is_null()
                && api!(RedisModule_ACLCheckKeyPermissions)(user, key.raw(), flags as c_int) == API_OK
        })
    }
}

impl Drop for Rights<'_> {
    fn drop(&mut self) {
        if let Some(user) = self.user.filter(|user| !user.is_null()) {
            // SAFETY: this frees our handle, once, and not the user.
            unsafe { api!(RedisModule_FreeModuleUser)(user) };
        }
    }
}
