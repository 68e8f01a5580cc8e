//! Turns a command's declaration into the structures behind `COMMAND INFO` and `COMMAND DOCS`.

use std::ffi::{c_char, c_int};
use std::ptr::{null, null_mut};

use redis_module::raw::{self, RedisModuleCommandArg, RedisModuleCommandInfo, RedisModuleCommandKeySpec};

use super::context::one_line;
use super::{Access, Command, Flag, Param, Shape};

static LAYOUT: raw::RedisModuleCommandInfoVersion = raw::RedisModuleCommandInfoVersion {
    version: 1,
    sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
    sizeof_keyspec: size_of::<RedisModuleCommandKeySpec>(),
    sizeof_arg: size_of::<RedisModuleCommandArg>(),
};

/// What this points to is leaked: under 100 KB, once, in a module that cannot be unloaded.
pub(super) fn describe(command: &Command) -> RedisModuleCommandInfo {
    let key_specs = command.params.first().and_then(key_spec).into_iter().collect();
    RedisModuleCommandInfo {
        version: &LAYOUT,
        summary: leak(command.summary),
        complexity: leak(command.complexity),
        since: null(),
        history: null_mut(),
        tips: if command.has(Flag::AllShards) {
            leak("request_policy:all_shards response_policy:agg_sum")
        } else {
            null()
        },
        arity: command.arity(),
        // SAFETY: all zeroes is the server's end mark, and a valid value of this C struct.
        key_specs: leak_list(key_specs, unsafe { std::mem::zeroed() }),
        args: arguments(command.params),
    }
}

/// The first key, the last key and the step, as older clients read them.
pub(super) fn key_range(command: &Command) -> (c_int, c_int, c_int) {
    match command.params.first() {
        Some(first) if first.key_access().is_some() => (1, if first.repeats { -1 } else { 1 }, 1),
        _ => (0, 0, 0),
    }
}

fn key_flags(access: Access) -> u32 {
    match access {
        Access::Read => raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS,
        Access::ReadWrite => key_flags(Access::Write) | raw::REDISMODULE_CMD_KEY_ACCESS,
        Access::Write => raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_UPDATE,
    }
}

fn key_spec(param: &Param) -> Option<RedisModuleCommandKeySpec> {
    // SAFETY: all zeroes is a valid value of this C struct.
    let mut spec: RedisModuleCommandKeySpec = unsafe { std::mem::zeroed() };
    spec.flags = key_flags(param.key_access()?).into();
    spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    spec.bs.index.pos = 1;
    spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
    spec.fk.range.lastkey = -c_int::from(param.repeats);
    spec.fk.range.keystep = 1;
    Some(spec)
}

fn arguments(params: &[Param]) -> *mut RedisModuleCommandArg {
    // SAFETY: all zeroes is the server's end mark, and a valid value of this C struct.
    let blank: RedisModuleCommandArg = unsafe { std::mem::zeroed() };
    let described = params.iter().map(|param| {
        let optional = if param.is_optional { raw::REDISMODULE_CMD_ARG_OPTIONAL } else { 0 };
        let multiple = if param.repeats { raw::REDISMODULE_CMD_ARG_MULTIPLE } else { 0 };
        RedisModuleCommandArg {
            name: leak(&param.name.to_lowercase()),
            type_: argument_type(param.shape),
            key_spec_index: if param.key_access().is_some() { 0 } else { -1 },
            token: param.token.map_or(null(), leak),
            flags: (optional | multiple) as c_int,
            subargs: arguments(param.parts()),
            ..blank
        }
    });
    leak_list(described.collect(), blank)
}

fn argument_type(shape: Shape) -> raw::RedisModuleCommandArgType {
    match shape {
        Shape::Key(_) => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY,
        Shape::Bytes => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING,
        Shape::Integer => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER,
        Shape::Number => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_DOUBLE,
        Shape::Flag => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN,
        Shape::Block(_) => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK,
        Shape::OneOf(_) => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF,
    }
}

fn leak(text: &str) -> *const c_char {
    one_line(text).into_raw()
}

fn leak_list<T>(mut items: Vec<T>, end_mark: T) -> *mut T {
    if items.is_empty() {
        return null_mut();
    }
    items.push(end_mark);
    items.leak().as_mut_ptr()
}
