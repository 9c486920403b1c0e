//! Timing: every entrant runs once a round, so that the machine's noise falls on all alike.

use std::time::{Duration, Instant};

/// Does so many operations, and says how long they took.
type Run<'a> = Box<dyn FnMut(usize) -> Duration + 'a>;

pub(crate) struct Entrant<'a> {
    name: &'static str,
    /// Whether it keeps the same promise of order, and so counts as a rival.
    fair: bool,
    run: Run<'a>,
}

impl<'a> Entrant<'a> {
    pub(crate) fn new(name: &'static str, run: impl FnMut(usize) -> Duration + 'a) -> Self {
        Self {
            name,
            fair: true,
            run: Box::new(run),
        }
    }

    pub(crate) fn fair(self, fair: bool) -> Self {
        Self { fair, ..self }
    }
}

pub(crate) struct Figure {
    pub(crate) name: &'static str,
    pub(crate) fair: bool,
    pub(crate) nanoseconds: f64,
}

/// The medians of one race, in the entrants' order: anysem's first.
pub(crate) struct Outcome {
    pub(crate) title: String,
    pub(crate) figures: Vec<Figure>,
}

impl Outcome {
    pub(crate) fn fastest_fair_peer(&self) -> Option<&Figure> {
        let peers = self.figures[1..].iter().filter(|figure| figure.fair);
        peers.min_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds))
    }

    pub(crate) fn nanoseconds_of(&self, name: &str) -> Option<f64> {
        let figure = self.figures.iter().find(|figure| figure.name == name)?;
        Some(figure.nanoseconds)
    }
}

pub(crate) struct Track {
    quick: bool,
    filter: String,
    /// The one entrant to run, for a profiler.
    alone: Option<String>,
    started: usize,
    outcomes: Vec<Outcome>,
}

impl Track {
    pub(crate) fn new(quick: bool, filter: String, alone: Option<String>) -> Self {
        Self {
            quick,
            filter,
            alone,
            started: 0,
            outcomes: Vec::new(),
        }
    }

    fn matches(&self, title: &str) -> bool {
        title.to_lowercase().contains(&self.filter.to_lowercase())
    }

    /// Returns true, and shows the title as progress, if the filter lets this one run.
    pub(crate) fn starts(&mut self, title: &str) -> bool {
        let chosen = self.alone.is_none() && self.matches(title);
        if chosen {
            self.started += 1;
            eprintln!("{title}");
        }
        chosen
    }

    pub(crate) fn scaled(&self, operations: usize) -> usize {
        if self.quick {
            operations / 50
        } else {
            operations
        }
    }

    pub(crate) fn rounds(&self, rounds: usize) -> usize {
        if self.quick { 1 } else { rounds }
    }

    pub(crate) fn race(&mut self, title: &str, operations: usize, mut entrants: Vec<Entrant<'_>>) {
        let operations = self.scaled(operations);
        let alone = entrants
            .iter_mut()
            .find(|it| Some(it.name) == self.alone.as_deref());
        if let Some(entrant) = alone.filter(|_| self.matches(title)) {
            self.started += 1;
            profiled_round(entrant, operations);
            println!("{operations} operations: {title}");
        }
        if !self.starts(title) {
            return;
        }
        let mut times = vec![Vec::new(); entrants.len()];
        for round in 0..self.rounds(31) {
            for turn in 0..entrants.len() {
                let index = (round + turn) % entrants.len();
                times[index].push((entrants[index].run)(operations));
            }
        }
        let figures = entrants.iter().zip(times).map(|(entrant, times)| Figure {
            name: entrant.name,
            fair: entrant.fair,
            nanoseconds: nanoseconds_each(median(times), operations),
        });
        self.outcomes.push(Outcome {
            title: title.into(),
            figures: figures.collect(),
        });
    }

    /// The races run since the last call.
    pub(crate) fn take_outcomes(&mut self) -> Vec<Outcome> {
        std::mem::take(&mut self.outcomes)
    }

    pub(crate) fn finish(self) -> Result<(), String> {
        if self.started > 0 {
            return Ok(());
        }
        let entrant = self.alone.map(|name| format!(" and an entrant {name:?}"));
        Err(format!(
            "no race has {:?} in its title{}",
            self.filter,
            entrant.unwrap_or_default()
        ))
    }
}

/// `benches/count-instructions` counts what runs inside this function.
#[inline(never)]
fn profiled_round(entrant: &mut Entrant<'_>, operations: usize) {
    std::hint::black_box((entrant.run)(operations));
}

pub(crate) fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

pub(crate) fn nanoseconds_each(time: Duration, operations: usize) -> f64 {
    time.as_secs_f64() * 1e9 / operations as f64
}
