//! Puts a run's tables into the manual.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::report::Table;

/// A table replaces the one with the same header. Those that the page lacks are left out.
pub fn update(page: &Path, tables: &[Table]) -> Result<()> {
    let text = fs::read_to_string(page)?;
    Ok(fs::write(page, with_tables(&text, tables))?)
}

fn with_tables(text: &str, tables: &[Table]) -> String {
    let tables: Vec<_> = tables.iter().map(Table::to_string).collect();
    let paragraphs = text.split("\n\n").map(|old| {
        tables
            .iter()
            .map(|new| new.trim_end())
            .find(|new| new.lines().next() == old.lines().next())
            .unwrap_or(old)
    });
    paragraphs.collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_table_with_the_same_header_changes() {
        let mut table = Table::new("", &["a"]);
        table.line(&["new"]);
        let page = |cell| format!("Text\n\n| a |\n|---|\n| {cell} |\n\n| b |\n|---|\n| old |\n");
        assert_eq!(with_tables(&page("old"), &[table]), page("new"));
    }
}
