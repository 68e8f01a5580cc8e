//! The commands of every side that more than one row uses.

use super::Repeat::{Once, PerKey, PerStockBatch};
use super::{Module, Side, cachewall, plain};
use crate::work::{Operation, op};

/// The Lua read's last arguments: now, the end of a new lease, and its owner.
pub const LUA_LEASE: &str = "1800000000 1800000010 {token}";

pub fn fill() -> Side {
    let miss = op("CACHE.GETOREXPIRE key:{n}", "load nil {positive} {positive}");
    cachewall(miss.then("CACHE.FILL key:{n} {2} {value} 3600000", "1"))
}

pub fn lua_fill() -> Side {
    let miss = op(&format!("EVALSHA read.lua 1 key:{{n}} {LUA_LEASE}"), "nil load");
    plain("rockscache-style Lua", miss.then("EVALSHA fill.lua 1 key:{n} {value} {token} 3600", "1"))
}

pub fn plain_fill() -> Side {
    plain("plain GET, SET", op("GET key:{n}", "nil").then("SET key:{n} {value} PX 3600000", "OK"))
}

/// Runs `operation` on the keys that `filler` wrote.
pub fn reading(filler: Side, operation: Operation) -> Side {
    Side { operation, ..filler.clone() }.after(PerKey, filler.operation)
}

pub fn hit() -> Side {
    reading(fill(), op("CACHE.GETOREXPIRE key:{any}", "hit {value} nil {positive}"))
}

pub fn lua_hit() -> Side {
    reading(lua_fill(), op(&format!("EVALSHA read.lua 1 key:{{any}} {LUA_LEASE}"), "{value} nil"))
}

pub fn plain_hit() -> Side {
    reading(plain_fill(), op("GET key:{any}", "{value}")).named("plain GET")
}

pub fn lock() -> Side {
    let acquire = op("LOCK.ACQUIRE lock:{n} {token} 30000", "{positive}");
    cachewall(acquire.then("LOCK.RELEASE lock:{n} {token}", "1"))
}

pub fn redisson_lock() -> Side {
    let acquire = op("EVALSHA lock.lua 1 lock:{n} 30000 {token}", "nil");
    plain("Redisson-style Lua", acquire.then("EVALSHA unlock.lua 2 lock:{n} receipt:{n} {token}", "1"))
}

fn set_nx() -> Operation {
    op("SET lock:{n} {token} NX PX 30000", "OK")
}

pub fn set_nx_lua() -> Side {
    plain("SET NX + Lua", set_nx().then("EVALSHA delete-if-equal.lua 1 lock:{n} {token}", "1"))
}

pub fn set_nx_delex() -> Side {
    plain("SET NX + DELEX", set_nx().then("DELEX lock:{n} IFEQ {token}", "1"))
}

pub fn rate() -> Side {
    cachewall(op("RATE.TAKE user:{any} 1000 86400000", "1 {int} {int}"))
        .after(PerKey, op("RATE.TAKE user:{n} 1000 86400000", "1 999 {int}"))
}

pub fn redis_cell() -> Side {
    plain("redis-cell", op("CL.THROTTLE user:{any} 999 1000 86400", "0 1000 {int} -1 {int}"))
        .on(Module::RedisCell)
        .after(PerKey, op("CL.THROTTLE user:{n} 999 1000 86400", "0 1000 {int} -1 {int}"))
}

fn filter(operation: Operation, reserve: &str, stock: &str) -> Side {
    cachewall(operation).after(Once, op(reserve, "OK")).after(PerStockBatch, op(stock, "{answers}"))
}

pub fn bloom(capacity: u64, operation: Operation) -> Side {
    filter(operation, &format!("BF.RESERVE filter 0.01 {capacity}"), "BF.MADD filter {stock}")
}

pub fn cuckoo(capacity: u64, operation: Operation) -> Side {
    filter(operation, &format!("CF.RESERVE filter {capacity}"), "CF.INSERT filter ITEMS {stock}")
}

pub fn counting(capacity: u64, operation: Operation) -> Side {
    filter(operation, &format!("CBF.RESERVE filter 0.01 {capacity}"), "CBF.MADD filter {stock}")
}

/// The same commands, answered by RedisBloom.
pub fn redisbloom(ours: &Side) -> Side {
    ours.clone().on(Module::RedisBloom).named("RedisBloom")
}

pub fn valkey_bloom(ours: &Side) -> Side {
    ours.clone().on(Module::ValkeyBloom).named("valkey-bloom")
}
