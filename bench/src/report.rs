//! Figures as Markdown tables.

use std::fmt;

use anyhow::Result;

use crate::measure::{Figures, Outcome};
use crate::rows::{Metric, Row, Side, Target};
use crate::trials::{Finding, Limit, Unit};

pub struct Measured<'a> {
    pub row: &'a Row,
    pub outcomes: Result<Vec<Outcome>>,
}

impl Measured<'_> {
    fn sides(&self) -> impl Iterator<Item = (&Side, &Outcome)> {
        self.row.sides.iter().zip(self.outcomes.iter().flatten())
    }

    pub fn ours(&self) -> Option<&Figures> {
        self.sides().next()?.1.as_ref().ok()
    }

    pub fn baselines(&self) -> impl Iterator<Item = (&Side, &Outcome)> {
        self.sides().skip(1)
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// How many times as fast cachewall was, round by round.
pub fn speeds(ours: &Figures, theirs: &Figures) -> impl Iterator<Item = f64> + Clone {
    ours.costs.iter().zip(&theirs.costs).map(|(ours, theirs)| theirs / ours)
}

/// Three significant digits.
fn rounded(value: f64) -> String {
    let decimals = if value < 10.0 { 2 } else { usize::from(value < 100.0) };
    format!("{value:.decimals$}")
}

fn time(seconds: f64) -> String {
    if seconds < 999.5e-6 {
        format!("{} µs", rounded(seconds * 1e6))
    } else if seconds < 0.9995 {
        format!("{} ms", rounded(seconds * 1e3))
    } else {
        format!("{} s", rounded(seconds))
    }
}

fn cost(metric: Metric, figures: &Figures) -> String {
    let cost = median(figures.costs.iter().copied());
    match metric {
        Metric::Cpu | Metric::Removal | Metric::Save | Metric::Load | Metric::EndToEnd(_) => time(cost),
        Metric::HandOff => format!("{:.0}/s", 1.0 / cost),
        Metric::FillToReply => format!("{} p50", time(cost)),
        Metric::Memory => format!("{cost:.0} B"),
        Metric::Trial(_) => unreachable!("a trial has findings in place of costs"),
    }
}

/// The difference as a table shows it, and as the number that a target is held against.
fn difference(metric: Metric, ours: &Figures, theirs: &Figures) -> (String, f64) {
    if metric == Metric::Memory {
        let extra = ours.costs[0] - theirs.costs[0];
        return (format!("{extra:+.1} B"), extra);
    }
    let speeds = speeds(ours, theirs);
    let (lowest, highest) = (speeds.clone().fold(f64::MAX, f64::min), speeds.clone().fold(0.0, f64::max));
    let speed = median(speeds);
    (format!("**{}x** ({} to {})", rounded(speed), rounded(lowest), rounded(highest)), speed)
}

fn verdict(target: Option<Target>, difference: f64) -> String {
    let (target, is_met) = match target {
        Some(Target::Speed(least)) => (format!("{least}x"), difference >= least),
        Some(Target::ExtraBytes(most)) => (format!("+{most} B"), difference <= most),
        None => return String::new(),
    };
    judged(&target, is_met)
}

fn judged(target: &str, is_met: bool) -> String {
    format!("{target}, {}", if is_met { "met" } else { "**missed**" })
}

fn amount(unit: Unit, value: f64) -> String {
    match unit {
        Unit::Seconds => time(value),
        Unit::Times => format!("{}x", rounded(value)),
        Unit::Share => format!("{:.1}%", value * 100.0),
        Unit::Count => format!("{value:.0}"),
        Unit::Bytes => format!("{:.0} MB", value / 1e6),
    }
}

fn within(limit: Limit, unit: Unit, value: f64) -> String {
    match limit {
        Limit::AtMost(most) => judged(&format!("at most {}", amount(unit, most)), value <= most),
        Limit::AtLeast(least) => judged(&format!("at least {}", amount(unit, least)), value >= least),
    }
}

pub struct Table {
    pub caption: &'static str,
    lines: Vec<String>,
}

impl Table {
    pub fn new(caption: &'static str, header: &[&str]) -> Self {
        let mut table = Self { caption, lines: Vec::new() };
        table.line(header);
        table.lines.push(format!("|{}", "---|".repeat(header.len())));
        table
    }

    pub fn line(&mut self, cells: &[&str]) {
        self.lines.push(format!("| {} |", cells.join(" | ")));
    }

    pub fn is_empty(&self) -> bool {
        self.lines.len() == 2
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(out, "{line}"))
    }
}

/// Of the rows that did not fail. Only the last table has targets, so that the others fit the manual as they are.
pub fn tables(all: &[Measured]) -> [Table; 5] {
    let mut comparisons = Table::new(
        "Server CPU under pipelining, unless the unit is another",
        &["work", "cachewall", "compared with", "its figure", "cachewall's speed (range)"],
    );
    let mut libraries = Table::new(
        "End to end, from 50 threads of the library's own client",
        &["work", "cachewall", "server CPU", "library", "its rate", "its server CPU"],
    );
    let mut trials = Table::new("Trials", &["trial", "done by", "outcome"]);
    let mut traffic = Table::new(
        "End to end, from 50 connections without pipelining",
        &["work", "done by", "operations/s", "p50", "p99", "server CPU"],
    );
    let mut targets = Table::new("Targets", &["row", "against", "figure", "target"]);
    for measured in all {
        let Some(ours) = measured.ours() else { continue };
        match measured.row.metric {
            Metric::Trial(_) => list_findings(measured, &mut trials),
            Metric::EndToEnd(_) => compare_end_to_end(measured, ours, &mut libraries),
            _ => compare(measured, ours, &mut comparisons),
        }
        list_traffic(measured, &mut traffic);
        judge(measured, ours, &mut targets);
    }
    [comparisons, libraries, trials, traffic, targets]
}

/// The text for a row's first line, and nothing for its others.
fn once(text: &str, line: usize) -> &str {
    if line == 0 { text } else { "" }
}

fn compare(measured: &Measured, ours: &Figures, table: &mut Table) {
    let Row { title, metric, sides, .. } = measured.row;
    let our_cost = cost(*metric, ours);
    if sides.len() == 1 {
        table.line(&[title, &our_cost, "", "", ""]);
    }
    for (index, (side, outcome)) in measured.baselines().enumerate() {
        let (their_cost, difference) = match outcome {
            Ok(theirs) => (cost(*metric, theirs), difference(*metric, ours, theirs).0),
            Err(reason) => (format!("not run: {reason}"), String::new()),
        };
        table.line(&[once(title, index), once(&our_cost, index), &side.name, &their_cost, &difference]);
    }
}

fn compare_end_to_end(measured: &Measured, ours: &Figures, table: &mut Table) {
    let Row { title, metric, .. } = measured.row;
    let rate = |figures: &Figures| format!("{:.0}/s", median(figures.rates.iter().copied()));
    for (side, outcome) in measured.baselines() {
        let (their_rate, their_cost) = match outcome {
            Ok(theirs) => (rate(theirs), cost(*metric, theirs)),
            Err(reason) => (format!("not run: {reason}"), String::new()),
        };
        table.line(&[title, &rate(ours), &cost(*metric, ours), &side.name, &their_rate, &their_cost]);
    }
}

/// Each finding at its median over the rounds.
fn findings(figures: &Figures) -> impl Iterator<Item = Finding> {
    figures.findings.first().into_iter().flatten().enumerate().map(|(index, finding)| Finding {
        value: median(figures.findings.iter().map(|round| round[index].value)),
        ..*finding
    })
}

fn described(finding: &Finding) -> String {
    format!("{} {}", amount(finding.unit, finding.value), finding.name)
}

fn list_findings(measured: &Measured, table: &mut Table) {
    for (index, (side, outcome)) in measured.sides().enumerate() {
        let outcome = match outcome {
            Ok(figures) => Vec::from_iter(findings(figures).map(|finding| described(&finding))).join(", "),
            Err(reason) => format!("not run: {reason}"),
        };
        table.line(&[once(&measured.row.title, index), &side.name, &outcome]);
    }
}

fn list_traffic(measured: &Measured, table: &mut Table) {
    for (index, (side, outcome)) in measured.sides().enumerate() {
        let Ok(Figures { unpipelined: Some(traffic), .. }) = outcome else { continue };
        let operations = traffic.latency_ns.len() as f64;
        let rate = format!("{:.0}", operations / traffic.elapsed.as_secs_f64());
        let latency = |quantile| time(traffic.latency_ns.value_at_quantile(quantile) as f64 / 1e9);
        let (title, cpu) = (once(&measured.row.title, index), time(traffic.cpu_seconds / operations));
        table.line(&[title, &side.name, &rate, &latency(0.5), &latency(0.99), &cpu]);
    }
}

fn judge(measured: &Measured, ours: &Figures, table: &mut Table) {
    let Row { name, metric, limits, .. } = measured.row;
    for (side, outcome) in measured.baselines().filter(|(side, _)| side.target.is_some()) {
        let Ok(theirs) = outcome else { continue };
        let (shown, number) = difference(*metric, ours, theirs);
        table.line(&[name, &side.name, &shown, &verdict(side.target, number)]);
    }
    for (finding, limit) in findings(ours).zip(limits) {
        table.line(&[name, "", &described(&finding), &within(*limit, finding.unit, finding.value)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(metric: Metric, ours: &[f64], theirs: &[f64], target: Target) -> String {
        let figures = |costs: &[f64]| Figures { costs: costs.into(), ..Figures::default() };
        verdict(Some(target), difference(metric, &figures(ours), &figures(theirs)).1)
    }

    #[test]
    fn a_target_is_held_against_the_median_round() {
        let (ours, theirs) = ([1.0, 2.0, 1.0], [9.0, 4.0, 1.0]);
        assert_eq!(judge(Metric::Cpu, &ours, &theirs, Target::Speed(2.0)), "2x, met");
        assert_eq!(judge(Metric::Cpu, &ours, &theirs, Target::Speed(2.1)), "2.1x, **missed**");
        assert_eq!(judge(Metric::Memory, &[364.0], &[300.0], Target::ExtraBytes(64.0)), "+64 B, met");
        assert_eq!(judge(Metric::Memory, &[365.0], &[300.0], Target::ExtraBytes(64.0)), "+64 B, **missed**");
    }
}
