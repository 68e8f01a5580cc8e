//! The commands of every side that more than one row uses.

use super::Repeat::{Once, PerKey, PerStockBatch};
use super::{Module, Side, cachewall, plain};
use crate::library::Library;
use crate::work::{Operation, op};

pub const LOAD: &str = "load nil {positive} {positive}";
pub const HIT: &str = "hit {value} nil {positive}";
/// Of a filter, unless a row says otherwise.
pub const CAPACITY: u64 = 20_000_000;
/// What the client packages send with every read, but for a cap that admits a whole pipeline.
pub const PACKAGE_OPTIONS: &str = " LEASE 1000 KEEPALIVE 30000 GROUP default 1000 BREAKER 5 1000";

pub fn fill() -> Side {
    cachewall(op("CACHE.GETOREXPIRE key:{n}", LOAD).then("CACHE.FILL key:{n} {2} {value} 3600000", "1"))
}

pub fn package_fill(tags: &str) -> Side {
    let miss = op(&format!("CACHE.GETOREXPIRE key:{{n}}{PACKAGE_OPTIONS}"), LOAD);
    cachewall(miss.then(&format!("CACHE.FILL key:{{n}} {{2}} {{value}} 3600000 STALE 0{tags}"), "1"))
}

pub fn rockscache(operation: Operation) -> Side {
    Side { library: Some(Library::Rockscache), ..plain("rockscache", operation) }
}

pub fn rockscache_fill() -> Side {
    rockscache(op("@read key:{n}", "nil LOCKED").then("@fill key:{n}", "nil"))
}

pub fn plain_fill() -> Side {
    plain("plain GET, SET", op("GET key:{n}", "nil").then("SET key:{n} {value} PX 3600000", "OK"))
}

/// Runs `operation` on the keys that `filler` wrote.
pub fn reading(filler: Side, operation: Operation) -> Side {
    Side { operation, ..filler.clone() }.after(PerKey, filler.operation)
}

pub fn hit() -> Side {
    reading(fill(), op("CACHE.GETOREXPIRE key:{any}", HIT))
}

pub fn package_hit() -> Side {
    reading(fill(), op(&format!("CACHE.GETOREXPIRE key:{{any}}{PACKAGE_OPTIONS}"), HIT))
}

pub fn rockscache_hit() -> Side {
    reading(rockscache_fill(), op("@read key:{any}", "{value} nil"))
}

pub fn plain_hit() -> Side {
    reading(plain_fill(), op("GET key:{any}", "{value}")).named("plain GET")
}

fn read_page(command: &str, element: &str, keys: u64) -> Operation {
    op(&format!("{command} {{known}}"), &vec![element; keys as usize].join(" "))
}

pub fn page(keys: u64) -> Side {
    let items = op("CACHE.GETOREXPIRE item:{n}", LOAD).then("CACHE.FILL item:{n} {2} {value} 3600000", "1");
    cachewall(read_page("CACHE.MGET", "{value}", keys)).after(PerKey, items)
}

pub fn plain_page(keys: u64) -> Side {
    plain("plain MGET", read_page("MGET", "{value}", keys))
        .after(PerKey, op("SET item:{n} {value} PX 3600000", "OK"))
}

/// Of 100 keys, as recorded.
pub fn rockscache_page() -> Side {
    rockscache(read_page("@read-page", "{value},nil", 100))
        .after(PerKey, op("@read item:{n}", "nil LOCKED").then("@fill item:{n}", "nil"))
}

pub fn lock() -> Side {
    let acquire = op("LOCK.ACQUIRE lock:{n} {token} 30000", "{positive}");
    cachewall(acquire.then("LOCK.RELEASE lock:{n} {token}", "1"))
}

pub fn redisson_lock() -> Side {
    let pair = op("@lock lock:{n}", "nil").then("@unlock lock:{n}", "1").then("@drop-receipt lock:{n}", "1");
    Side { library: Some(Library::Redisson), ..plain("Redisson", pair) }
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

/// The command makes a filter named `small`.
pub fn reserve(command: &str) -> Side {
    cachewall(op(command, "OK").and("DEL small", "1"))
}

/// The same commands, answered by RedisBloom.
pub fn redisbloom(ours: &Side) -> Side {
    ours.clone().on(Module::RedisBloom).named("RedisBloom")
}

pub fn valkey_bloom(ours: &Side) -> Side {
    ours.clone().on(Module::ValkeyBloom).named("valkey-bloom")
}
