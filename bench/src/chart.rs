//! The README's chart: a bar for every comparison of server CPU with an alternative that has a target.

use std::path::Path;

use anyhow::{Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::report::{Measured, median, speeds};
use crate::rows::{Metric, Module};

const WIDTH: i32 = 860;
const BARS_LEFT: i32 = 420;
const BARS_TOP: i32 = 56;
const PITCH: i32 = 26;
const INK: RGBColor = RGBColor(36, 41, 47);
const FASTER: RGBColor = RGBColor(31, 111, 235);
const SLOWER: RGBColor = RGBColor(160, 168, 178);

pub fn draw(path: &Path, server: &str, all: &[Measured]) -> Result<()> {
    let mut bars = Vec::new();
    for measured in all.iter().filter(|measured| measured.row.metric == Metric::Cpu) {
        for (side, outcome) in measured.baselines().filter(|(side, _)| side.target.is_some()) {
            if side.module == Some(Module::Cachewall) {
                continue;
            }
            if let (Some(ours), Ok(theirs)) = (measured.ours(), outcome) {
                bars.push((&measured.row.title, &side.name, median(speeds(ours, theirs))));
            }
        }
    }
    ensure!(!bars.is_empty(), "nothing to chart: no row compared server CPU with a target");

    let bottom = BARS_TOP + PITCH * bars.len() as i32;
    let longest = bars.iter().map(|(.., speed)| *speed).fold(1.0, f64::max);
    let x_of = |speed: f64| BARS_LEFT + (speed / longest * f64::from(WIDTH - BARS_LEFT - 70)) as i32;
    let canvas = SVGBackend::new(path, (WIDTH as u32, bottom as u32 + 36)).into_drawing_area();
    let write = |text: &str, size, align, at| {
        let style = ("sans-serif", size).into_font().color(&INK).pos(Pos::new(align, VPos::Center));
        canvas.draw_text(text, &style, at)
    };
    canvas.fill(&WHITE)?;
    let title =
        format!("Speed relative to each alternative (pipelined, server CPU, {server} with a replica)");
    write(&title, 19, HPos::Center, (WIDTH / 2, 26))?;
    canvas.draw(&PathElement::new([(x_of(1.0), BARS_TOP), (x_of(1.0), bottom + 4)], SLOWER))?;
    write("same speed", 15, HPos::Center, (x_of(1.0), bottom + 16))?;
    for ((work, baseline, speed), index) in bars.into_iter().zip(0..) {
        let y = BARS_TOP + PITCH * index + PITCH / 2;
        let colour = if speed >= 1.0 { FASTER } else { SLOWER };
        write(&format!("{work} vs {baseline}"), 16, HPos::Right, (BARS_LEFT - 10, y))?;
        canvas.draw(&Rectangle::new([(BARS_LEFT, y - 9), (x_of(speed), y + 9)], colour.filled()))?;
        write(&format!("{speed:.2}x"), 16, HPos::Left, (x_of(speed.max(1.0)) + 6, y))?;
    }
    Ok(canvas.present()?)
}
