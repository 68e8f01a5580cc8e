//! Figures as Markdown tables.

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

    fn is_trial(&self) -> bool {
        matches!(self.row.metric, Metric::Trial(_))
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
        Metric::Cpu | Metric::Removal | Metric::Save | Metric::Load => format!("{} CPU", time(cost)),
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
    }
}

fn within(limit: Limit, unit: Unit, value: f64) -> String {
    match limit {
        Limit::AtMost(most) => judged(&format!("at most {}", amount(unit, most)), value <= most),
        Limit::AtLeast(least) => judged(&format!("at least {}", amount(unit, least)), value >= least),
    }
}

fn line(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

fn header(cells: &[&str]) {
    line(cells);
    println!("|{}", "---|".repeat(cells.len()));
}

pub fn print_comparisons(all: &[Measured]) {
    let all: Vec<_> = all.iter().filter(|measured| !measured.is_trial()).collect();
    if all.is_empty() {
        return;
    }
    header(&["work", "cachewall", "compared with", "its figure", "cachewall's speed (range)", "target"]);
    for measured in all {
        let Row { title, metric, sides, .. } = measured.row;
        let Some(ours) = measured.ours() else {
            line(&[title, "**failed**", "", "", "", ""]);
            continue;
        };
        let our_cost = cost(*metric, ours);
        if sides.len() == 1 {
            line(&[title, &our_cost, "", "", "", ""]);
        }
        for (index, (side, outcome)) in measured.baselines().enumerate() {
            let (title, our_cost) = if index == 0 { (&**title, &*our_cost) } else { ("", "") };
            match outcome {
                Ok(theirs) => {
                    let (shown, number) = difference(*metric, ours, theirs);
                    let verdict = verdict(side.target, number);
                    line(&[title, our_cost, &side.name, &cost(*metric, theirs), &shown, &verdict]);
                }
                Err(reason) => line(&[title, our_cost, &side.name, &format!("not run: {reason}"), "", ""]),
            }
        }
    }
}

pub fn print_trials(all: &[Measured]) {
    if !all.iter().any(Measured::is_trial) {
        return;
    }
    println!("\nAgainst fixed limits:\n");
    header(&["work", "figure", "median", "each round", "target"]);
    for measured in all.iter().filter(|measured| measured.is_trial()) {
        let Row { title, limits, .. } = measured.row;
        if measured.ours().is_none() {
            line(&[title, "**failed**", "", "", ""]);
        }
        for (index, (side, outcome)) in measured.sides().enumerate() {
            let title = if index == 0 { title } else { &side.name };
            match outcome {
                Ok(figures) => print_findings(title, &figures.findings, limits),
                Err(reason) => line(&[title, &format!("not run: {reason}"), "", "", ""]),
            }
        }
    }
}

fn print_findings(title: &str, rounds: &[Vec<Finding>], limits: &[Limit]) {
    for (index, &Finding { name, unit, .. }) in rounds[0].iter().enumerate() {
        let values = rounds.iter().map(|findings| findings[index].value);
        let each: Vec<_> = values.clone().map(|value| amount(unit, value)).collect();
        let value = median(values);
        let verdict = limits.get(index).map(|limit| within(*limit, unit, value)).unwrap_or_default();
        line(&[if index == 0 { title } else { "" }, name, &amount(unit, value), &each.join(", "), &verdict]);
    }
}

pub fn print_unpipelined(all: &[Measured]) {
    let mut traffic = all
        .iter()
        .flat_map(|measured| measured.sides().enumerate().map(|(index, side)| (measured.row, index, side)))
        .filter_map(|(row, index, (side, outcome))| {
            Some((
                if index == 0 { &*row.title } else { "" },
                side,
                outcome.as_ref().ok()?.unpipelined.as_ref()?,
            ))
        })
        .peekable();
    if traffic.peek().is_none() {
        return;
    }
    println!("\nFrom 50 connections without pipelining, where the network hides most differences:\n");
    header(&["work", "done by", "operations/s", "p50", "p99", "server CPU"]);
    for (title, side, traffic) in traffic {
        let operations = traffic.latency_ns.len() as f64;
        let rate = format!("{:.0}", operations / traffic.elapsed.as_secs_f64());
        let latency = |quantile| time(traffic.latency_ns.value_at_quantile(quantile) as f64 / 1e9);
        line(&[
            title,
            &side.name,
            &rate,
            &latency(0.5),
            &latency(0.99),
            &time(traffic.cpu_seconds / operations),
        ]);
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
