//! The semaphore races as an SVG bar chart: anysem, its fastest fair peer, and tokio.

use std::fmt::Write;

use crate::race::Outcome;
use crate::semaphore::PREFIX;

const BAR_HEIGHT: usize = 15;
const GROUP_HEIGHT: usize = 3 * BAR_HEIGHT + 16;
const BARS_START: f64 = 270.0;
const LONGEST_BAR: f64 = 320.0;

pub(crate) fn draw(outcomes: &[Outcome]) -> String {
    let height = 40 + outcomes.len() * GROUP_HEIGHT;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='{height}' \
         font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='20' font-weight='bold'>Nanoseconds an operation, shorter is better. \
         Each race has its own scale.</text>\n"
    );
    for (index, outcome) in outcomes.iter().enumerate() {
        draw_race(&mut svg, outcome, 36 + index * GROUP_HEIGHT).expect("a String takes any text");
    }
    svg + "</svg>\n"
}

fn draw_race(svg: &mut String, outcome: &Outcome, top: usize) -> std::fmt::Result {
    let tokio = outcome.figures.iter().find(|figure| figure.name == "tokio");
    let mut bars = vec![&outcome.figures[0]];
    bars.extend(outcome.fastest_fair_peer().into_iter().chain(tokio));
    bars.dedup_by_key(|figure| figure.name);
    let slowest = bars.iter().map(|bar| bar.nanoseconds).fold(0.0, f64::max);

    writeln!(
        svg,
        "<text x='10' y='{}'>{}</text>",
        top + 11,
        outcome.title.trim_start_matches(PREFIX)
    )?;
    for (index, (bar, colour)) in bars
        .iter()
        .zip(["#0b6e99", "#8a949c", "#c5ccd1"])
        .enumerate()
    {
        let y = top + index * BAR_HEIGHT;
        let width = bar.nanoseconds / slowest * LONGEST_BAR;
        writeln!(
            svg,
            "<rect x='{BARS_START}' y='{y}' width='{width:.0}' height='13' fill='{colour}'/>\
             <text x='{:.0}' y='{}'>{:.1} {}</text>",
            BARS_START + width + 6.0,
            y + 11,
            bar.nanoseconds,
            bar.name,
        )?;
    }
    Ok(())
}
