//! Registers the commands and dispatches their calls.

use std::ffi::c_int;
use std::sync::OnceLock;

use redis_module::raw::{self, RedisModuleCtx, RedisModuleString};

use super::context::one_line;
use super::describe::{describe, key_range};
use super::{API_OK, Args, Command, Ctx, Error, Flag, Level, Module, Result, Str};

type EntryPoint = unsafe extern "C" fn(*mut RedisModuleCtx, *mut *mut RedisModuleString, c_int) -> c_int;

/// The server passes a command nothing to tell it from the others, so each has an entry point of its own.
const ENTRIES: [EntryPoint; 80] = seq_macro::seq!(SLOT in 0..80 { [#(entry::<SLOT>,)*] });

static SLOTS: OnceLock<Vec<&Command>> = OnceLock::new();

pub(super) fn register_commands(ctx: &Ctx, module: &'static Module) -> Result {
    let slots = SLOTS.get_or_init(|| module.commands().collect());
    // SAFETY: the context is that of the load, and the name is a C string.
    let has_own_category =
        unsafe { raw::RedisModule_AddACLCategory.map(|add| add(ctx.raw, module.name.as_ptr())) };
    let own_category = (has_own_category == Some(API_OK)).then(|| module.name.to_string_lossy());
    let (mut taken, mut left) = (Vec::new(), Vec::new());
    module.short_names.leave_taken_families(ctx, slots);

    for (slot, command) in slots.iter().enumerate() {
        let create = |name: &str| create(ctx, name, command, ENTRIES[slot], own_category.as_deref());
        let is_prefixed = command.has(Flag::Prefixed);
        let name = format!("{}{}", if is_prefixed { "CW." } else { "" }, command.name);
        if !create(&name)? {
            return Err(Error::new(format!("the command name {name} is taken by another module")));
        }
        if is_prefixed {
            let is_ours = module.short_names.includes(command) && create(command.name)?;
            if is_ours { &mut taken } else { &mut left }.push(command.name);
        }
    }
    if !taken.is_empty() {
        ctx.log(Level::Notice, &format!("short names taken: {}", taken.join(" ")));
    }
    if !left.is_empty() {
        ctx.log(Level::Notice, &format!("served only with the prefix CW.: {}", left.join(" ")));
    }
    Ok(())
}

/// Says whether the name was free.
fn create(
    ctx: &Ctx,
    name: &str,
    command: &Command,
    entry: EntryPoint,
    own_category: Option<&str>,
) -> Result<bool> {
    let lower_name = one_line(&name.to_lowercase());
    let flags = one_line(&command.server_flags());
    let (first, last, step) = key_range(command);
    let own_category = own_category.filter(|_| command.is_for_applications()).unwrap_or_default();
    let categories = one_line(format!("{} {own_category}", command.acl_categories()).trim_end());
    // SAFETY: the context is that of the load, the server copies the C strings, and `created` is checked.
    unsafe {
        if api!(RedisModule_CreateCommand)(
            ctx.raw,
            lower_name.as_ptr(),
            Some(entry),
            flags.as_ptr(),
            first,
            last,
            step,
        ) != API_OK
        {
            return Ok(false);
        }
        let created = api!(RedisModule_GetCommand)(ctx.raw, lower_name.as_ptr());
        let is_described = !created.is_null()
            && api!(RedisModule_SetCommandInfo)(created, &describe(command)) == API_OK
            // Redis 7.0 has no categories for module commands.
            && raw::RedisModule_SetCommandACLCategories.is_none_or(|set| set(created, categories.as_ptr()) == API_OK);
        if is_described {
            Ok(true)
        } else {
            Err(Error::new(format!("the server refused the description of {name}")))
        }
    }
}

unsafe extern "C" fn entry<const SLOT: usize>(
    raw: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: the server passes its context and arguments, which live for the call.
    unsafe { dispatch(SLOT, raw, Str::slice(argv, argc)) }
}

#[inline(never)]
unsafe fn dispatch(slot: usize, raw: *mut RedisModuleCtx, words: &[&Str]) -> c_int {
    let run = |ctx: &Ctx| {
        ctx.is_command.set(true);
        let command = SLOTS.get().expect("commands are registered before they run")[slot];
        if let Err(error) = (command.handler)(ctx, Args::new(&words[1..])) {
            ctx.reply(error);
        }
    };
    // SAFETY: the caller got `raw` from the server.
    unsafe {
        if Ctx::enter(raw, run).is_none() {
            Ctx::enter(raw, |ctx| ctx.reply(Error::new("internal error in cachewall; see the server's log")));
        }
    }
    API_OK
}
