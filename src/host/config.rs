//! Settings: their declaration, their registration with CONFIG, and the arguments after `loadmodule`.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redis_module::raw::{self, RedisModuleString};

use super::context::one_line;
use super::{API_OK, Ctx, Error, Result, Str, printable};
use crate::domain::time::Millis;

#[derive(Clone, Copy, Debug)]
pub enum Values {
    /// The least and the most.
    Integer(u64, u64),
    /// The least and the most. The server's units, such as `mb`, are allowed.
    Bytes(u64, u64),
    YesNo,
    /// Cannot be changed while the server runs.
    YesNoAtStart,
}

pub struct Setting {
    pub name: &'static str,
    pub values: Values,
    pub default: u64,
    pub help: &'static str,
    value: AtomicU64,
}

impl Setting {
    pub const fn new(name: &'static str, values: Values, default: u64, help: &'static str) -> Self {
        Self { name, values, default, help, value: AtomicU64::new(default) }
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.value.load(Relaxed)
    }

    #[inline]
    pub fn millis(&self) -> Millis {
        Millis(self.get())
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.get() != 0
    }

    /// CONFIG REWRITE records this like any other departure from the default.
    pub(super) fn turn_off(&self) {
        self.value.store(0, Relaxed);
    }

    pub fn allowed(&self) -> String {
        match self.values {
            Values::Integer(least, most) => format!("an integer from {least} to {most}"),
            Values::Bytes(least, most) => {
                format!("from {least} to {most} bytes, with a unit such as mb if you like")
            }
            Values::YesNo | Values::YesNoAtStart => "yes or no".into(),
        }
    }

    fn parse(&self, text: &str) -> Option<u64> {
        let (number, least, most) = match self.values {
            Values::Integer(least, most) => (text.parse().ok(), least, most),
            Values::Bytes(least, most) => (parse_bytes(text), least, most),
            Values::YesNo | Values::YesNoAtStart => {
                (["no", "yes"].iter().position(|word| *word == text).map(|index| index as u64), 0, 1)
            }
        };
        number.filter(|number| (least..=most).contains(number))
    }
}

/// By the units of the server's own config file.
fn parse_bytes(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor: u64 = match unit {
        "" | "b" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "kb" => 1 << 10,
        "mb" => 1 << 20,
        "gb" => 1 << 30,
        _ => return None,
    };
    factor.checked_mul(digits.parse().ok()?)
}

/// Applies the arguments after `loadmodule`, and then the server's `cachewall.NAME` lines, which win.
pub(super) fn register_settings(ctx: &Ctx, settings: &[&'static Setting], arguments: &[&Str]) -> Result {
    // A load that failed may have left its arguments behind.
    settings.iter().for_each(|setting| setting.value.store(setting.default, Relaxed));
    for pair in arguments.chunks(2) {
        let name = printable(pair[0].bytes()).to_lowercase();
        let setting = settings.iter().find(|setting| setting.name == name.trim_start_matches("cachewall."));
        let setting = setting.ok_or_else(|| {
            let known: Vec<_> = settings.iter().map(|setting| setting.name).collect();
            Error::new(format!("unknown setting '{name}'; allowed: {}", known.join(", ")))
        })?;
        let value = pair.get(1).and_then(|value| setting.parse(&printable(value.bytes()).to_lowercase()));
        let value =
            value.ok_or_else(|| Error::new(format!("{} must be {}", setting.name, setting.allowed())))?;
        setting.value.store(value, Relaxed);
    }
    // SAFETY: the context is that of the load.
    let is_loaded = settings.iter().all(|setting| register(ctx, setting))
        && unsafe { api!(RedisModule_LoadConfigs)(ctx.raw) } == API_OK;
    if is_loaded { Ok(()) } else { Err(Error::new("the server refused a setting")) }
}

/// A load argument becomes the default, so that CONFIG REWRITE records every departure from it.
fn register(ctx: &Ctx, setting: &'static Setting) -> bool {
    let (name, default) = (one_line(setting.name), setting.get());
    let private = std::ptr::from_ref(setting).cast_mut().cast();
    let flags = match setting.values {
        Values::Bytes(..) => raw::REDISMODULE_CONFIG_MEMORY,
        Values::YesNoAtStart => raw::REDISMODULE_CONFIG_IMMUTABLE,
        Values::Integer(..) | Values::YesNo => raw::REDISMODULE_CONFIG_DEFAULT,
    };
    // SAFETY: the context is that of the load, the server copies the name, and `private` is the static that
    // the callbacks expect.
    let status = unsafe {
        match setting.values {
            Values::Integer(least, most) | Values::Bytes(least, most) => {
                api!(RedisModule_RegisterNumericConfig)(
                    ctx.raw,
                    name.as_ptr(),
                    default as i64,
                    flags,
                    least as i64,
                    most as i64,
                    Some(get),
                    Some(set),
                    None,
                    private,
                )
            }
            Values::YesNo | Values::YesNoAtStart => api!(RedisModule_RegisterBoolConfig)(
                ctx.raw,
                name.as_ptr(),
                default as c_int,
                flags,
                Some(get),
                Some(set),
                None,
                private,
            ),
        }
    };
    status == API_OK
}

unsafe extern "C" fn get<T: TryFrom<u64> + Default>(_: *const c_char, setting: *mut c_void) -> T {
    // SAFETY: `register` passed a static setting.
    unsafe { &*setting.cast::<Setting>() }.get().try_into().unwrap_or_default()
}

/// The server has checked the range.
unsafe extern "C" fn set<T: Into<i64>>(
    _: *const c_char,
    value: T,
    setting: *mut c_void,
    _: *mut *mut RedisModuleString,
) -> c_int {
    // SAFETY: `register` passed a static setting.
    unsafe { &*setting.cast::<Setting>() }.value.store(value.into() as u64, Relaxed);
    API_OK
}
