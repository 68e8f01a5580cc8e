//! Writes the parts of the manual that follow from the tables, and tests that the files are current.
//! `make docs` updates them.

use std::fmt::Write;

use expect_test::expect_file;

use crate::MODULE;
use crate::domain::limits;
use crate::host::{Command, Flag, Param, Setting, Shape, Values};

const GENERATED: &str = "Generated from the source by `make docs`; do not edit.";

fn syntax(params: &[Param], separator: &str) -> String {
    let one = |param: &Param| {
        let body = match param.shape {
            Shape::Flag => String::new(),
            Shape::Block(parts) => syntax(parts, " "),
            Shape::OneOf(choices) => syntax(choices, "|"),
            _ if param.repeats => format!("{0} [{0} ...]", param.name),
            _ => param.name.into(),
        };
        let text = format!("{} {body}", param.token.unwrap_or_default()).trim().to_owned();
        if param.is_optional { format!("[{text}]") } else { text }
    };
    params.iter().map(one).collect::<Vec<_>>().join(separator)
}

fn family(command: &Command) -> &str {
    command.name.split('.').next().unwrap()
}

fn commands_page() -> Result<String, std::fmt::Error> {
    let commands: Vec<_> = MODULE.commands().collect();
    let mut page = format!("<!-- {GENERATED} -->\n\n{}\n", include_str!("commands.md"));
    for family_commands in commands.chunk_by(|a, b| family(a) == family(b)) {
        let link = |command: &&Command| {
            format!("[{}](#{})", command.name, command.name.replace('.', "").to_lowercase())
        };
        writeln!(page, "- {}", family_commands.iter().map(link).collect::<Vec<_>>().join(", "))?;
    }
    writeln!(page, "\n## Limits\n\n| argument | least | most |\n|---|--:|--:|")?;
    for (what, limit) in limits::ALL {
        writeln!(page, "| {what} | {} | {} |", limit.start(), limit.end())?;
    }
    for command in commands {
        let Command { name, summary, complexity, params, example, .. } = command;
        writeln!(page, "\n## {name}\n\n```text\n{name} {}\n```\n\n{summary}\n", syntax(params, " "))?;
        write!(page, "Time: {complexity}. ACL: `@{}`.", command.acl_categories().replace(' ', " @"))?;
        writeln!(
            page,
            "{}",
            if command.has(Flag::Prefixed) { format!(" Also `CW.{name}`.") } else { String::new() }
        )?;
        if !command.has(Flag::Internal) {
            assert!(example.contains(&format!("> {name}")), "{name} has no example");
            writeln!(page, "\n```redis\n{}\n```", example.trim_matches('\n'))?;
        }
    }
    Ok(page)
}

fn default_text(setting: &Setting) -> String {
    match setting.values {
        Values::Integer(..) => setting.default.to_string(),
        Values::Bytes(..) => format!("{}gb", setting.default as f64 / f64::from(1 << 30)),
        Values::YesNo | Values::YesNoAtStart => if setting.default == 0 { "no" } else { "yes" }.into(),
    }
}

fn allowed_text(setting: &Setting) -> String {
    let when = if matches!(setting.values, Values::YesNoAtStart) { ", at start-up only" } else { "" };
    format!("{}{when}", setting.allowed())
}

fn settings_page() -> Result<String, std::fmt::Error> {
    let (mut settings, mut counters) = (String::new(), String::new());
    for setting in MODULE.settings {
        let (default, allowed) = (default_text(setting), allowed_text(setting));
        writeln!(settings, "| `{}` | {default} | {allowed} | {} |", setting.name, setting.help)?;
    }
    for counter in MODULE.counters {
        writeln!(counters, "| `{}` | {} |", counter.name, counter.help)?;
    }
    let page =
        include_str!("settings.md").replace("{settings}\n", &settings).replace("{counters}\n", &counters);
    Ok(format!("<!-- {GENERATED} -->\n\n{page}"))
}

fn config_file() -> Result<String, std::fmt::Error> {
    let mut file = include_str!("module.conf").to_owned();
    for setting in MODULE.settings {
        let (default, allowed) = (default_text(setting), allowed_text(setting));
        writeln!(
            file,
            "\n# {}\n# Allowed: {allowed}.\n# cachewall.{} {default}",
            setting.help, setting.name
        )?;
    }
    Ok(file)
}

#[test]
fn the_command_reference_is_current() {
    expect_file!["../../docs/commands.md"].assert_eq(&commands_page().unwrap());
}

#[test]
fn the_settings_page_is_current() {
    expect_file!["../../docs/settings.md"].assert_eq(&settings_page().unwrap());
}

#[test]
fn the_config_file_is_current() {
    expect_file!["../../module.conf"].assert_eq(&config_file().unwrap());
}
