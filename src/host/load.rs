//! Loading: hands the module's tables to the server.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleString};

use super::context::log;
use super::{
    API_ERR, API_OK, Command, Counter, Ctx, DataType, Event, Info, Level, Result, Room, Setting, ShortNames,
    Str,
};

/// Everything that the host needs to know of the product.
pub struct Module {
    pub name: &'static CStr,
    /// By family.
    pub commands: &'static [&'static [Command]],
    pub data_types: &'static [&'static DataType],
    pub settings: &'static [&'static Setting],
    pub short_names: &'static ShortNames,
    pub counters: &'static [&'static Counter],
    pub more_info: fn(&Ctx, &Info),
    pub rooms: &'static [&'static dyn Room],
    pub on_event: &'static [fn(&Ctx, Event)],
}

impl Module {
    pub fn commands(&self) -> impl Iterator<Item = &'static Command> {
        self.commands.iter().copied().flatten()
    }
}

/// As `0x00MMmmpp`. Early 7.0 servers crash with the module, and before this one WAIT confirms a handed-on lock
/// that no replica has. Valkey's versions start at 7.2.
const OLDEST_SERVER: c_int = 0x07_00_0c;
const SERVER_TOO_OLD: &CStr = c"this server is too old: cachewall needs Redis 7.0.12 or later, or Valkey";

static MODULE: OnceLock<&Module> = OnceLock::new();

pub(super) fn module() -> &'static Module {
    MODULE.get().expect("the server calls nothing before the load")
}

/// Defines the entry point that the server looks for.
#[macro_export]
macro_rules! export_module {
    ($module:path) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn RedisModule_OnLoad(
            ctx: *mut redis_module::raw::RedisModuleCtx,
            argv: *mut *mut redis_module::raw::RedisModuleString,
            argc: std::ffi::c_int,
        ) -> std::ffi::c_int {
            // SAFETY: these are the server's arguments.
            unsafe { $crate::host::on_load(&$module, ctx, argv, argc) }
        }
    };
}

/// # Safety
/// Only for `export_module!`, with the server's arguments.
pub unsafe fn on_load(
    module: &'static Module,
    raw: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    let part = |text: &str| text.parse().unwrap_or(0);
    let version: c_int = part(env!("CARGO_PKG_VERSION_MAJOR")) * 10_000
        + part(env!("CARGO_PKG_VERSION_MINOR")) * 100
        + part(env!("CARGO_PKG_VERSION_PATCH"));
    // SAFETY: the server passed its context and arguments. Nothing allocates before the API table is filled.
    unsafe {
        if raw::Export_RedisModule_Init(
            raw,
            module.name.as_ptr(),
            version,
            raw::REDISMODULE_APIVER_1 as c_int,
        ) != API_OK
        {
            return API_ERR;
        }
        // This must come first: `api!` and the allocator take the functions of 7.0 for granted.
        // An unstable build calls itself 255.255.255 whatever its age, so the version alone does not tell.
        let server_version = raw::RedisModule_GetServerVersion.map_or(0, |version| version());
        if server_version < OLDEST_SERVER || { raw::RedisModule_LoadConfigs }.is_none() {
            api!(RedisModule_Log)(raw, c"warning".as_ptr(), SERVER_TOO_OLD.as_ptr());
            return API_ERR;
        }
        let loaded = Ctx::enter(raw, |ctx| {
            load(ctx, module, Str::slice(argv, argc)).inspect_err(|error| {
                ctx.log(Level::Warning, error.to_string().trim_start_matches("ERR "));
            })
        });
        if loaded == Some(Ok(())) { API_OK } else { API_ERR }
    }
}

fn load(ctx: &Ctx, module: &'static Module, arguments: &[&Str]) -> Result {
    MODULE.get_or_init(|| module);
    ctx.create_detached();
    std::panic::set_hook(Box::new(|panic| {
        log(Level::Warning, &format!("bug in cachewall, please report: {panic}"))
    }));
    set_options(ctx);
    super::config::register_settings(ctx, module.settings, arguments)?;
    module.data_types.iter().try_for_each(|data_type| data_type.register(ctx))?;
    super::register::register_commands(ctx, module)?;
    super::events::subscribe(ctx)?;
    // SAFETY: the context is that of the load.
    unsafe { api!(RedisModule_RegisterInfoFunc)(ctx.raw, Some(super::info::write_section)) };
    Ok(())
}

fn set_options(ctx: &Ctx) {
    /// Valkey refuses CLUSTER MIGRATESLOTS unless every module has this option. Redis has no such bit.
    const HANDLE_ATOMIC_SLOT_MIGRATION: c_int = 1 << 5;
    // Without the first, a truncated RESTORE crashes the server. The second lets a hit leave WATCH alone.
    let mut options =
        raw::REDISMODULE_OPTIONS_HANDLE_IO_ERRORS | raw::REDISMODULE_OPTION_NO_IMPLICIT_SIGNAL_MODIFIED;
    // Before 7.4, `repl-diskless-load swapdb` tells every value that it is in database 0, where no tag purge or
    // timer would find it. Without this option the server loads from disk instead. A cluster has only that database.
    // SAFETY: it takes no arguments.
    if unsafe { api!(RedisModule_GetServerVersion)() } >= 0x07_04_00 || ctx.is_cluster() {
        options |= raw::REDISMODULE_OPTIONS_HANDLE_REPL_ASYNC_LOAD;
    }
    // SAFETY: the context is that of the load.
    unsafe {
        let known = raw::RedisModule_GetModuleOptionsAll.map_or(0, |all| all());
        api!(RedisModule_SetModuleOptions)(
            ctx.raw,
            options as c_int | (HANDLE_ATOMIC_SLOT_MIGRATION & known),
        );
    }
}
