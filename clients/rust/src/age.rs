use std::time::Duration;

use redis::{RedisWrite, ToRedisArgs};

use crate::command::{CENTURY, millis};
use crate::error::{Result, require};

/// How long a stored value is fresh, and then stale.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Age {
    pub fresh: Duration,
    pub stale: Duration,
}

impl Age {
    pub fn check(self) -> Result<()> {
        require(self.fresh.as_millis() > 0, "fresh must be at least 1 ms")
    }
}

impl ToRedisArgs for Age {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        let write = |time: Duration, out: &mut W| match time {
            time if time < CENTURY => millis(time).write_redis_args(out),
            _ => out.write_arg(b"FOREVER"),
        };
        write(self.fresh, out);
        if self.fresh < CENTURY && !self.stale.is_zero() {
            out.write_arg(b"STALE");
            write(self.stale, out);
        }
    }
}
