//! Markdown tables, ready to paste into the docs.

use crate::race::Outcome;

pub(crate) struct Table {
    /// The page and section that hold it.
    place: &'static str,
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new<'a>(place: &'static str, header: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            place,
            header: header.into_iter().map(String::from).collect(),
            rows: Vec::new(),
        }
    }

    pub(crate) fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        let row: Vec<_> = [name.into()].into_iter().chain(cells).collect();
        assert_eq!(row.len(), self.header.len(), "the cells of {name:?}");
        self.rows.push(row);
    }

    /// Prints nothing if the filter left it empty.
    pub(crate) fn print(&self) {
        if self.rows.is_empty() {
            return;
        }
        println!("\n<!-- {} -->\n", self.place);
        println!("| {} |", self.header.join(" | "));
        println!("| --- |{}", " ---: |".repeat(self.header.len() - 1));
        for row in &self.rows {
            println!("| {} |", row.join(" | "));
        }
    }
}

/// A row for each race, for races whose entrants differ.
pub(crate) fn beside_peers(place: &'static str, outcomes: &[Outcome]) -> Table {
    let mut table = Table::new(place, ["Race", "anysem", "Peers"]);
    for outcome in outcomes {
        let ours = outcome.figures[0].nanoseconds;
        let peers: Vec<_> = (outcome.figures[1..].iter())
            .map(|peer| {
                let (time, speed_up) = (time(peer.nanoseconds), ratio(peer.nanoseconds, ours));
                format!("{} {time} ({speed_up})", peer.name)
            })
            .collect();
        table.row(&outcome.title, [time(ours), peers.join(", ")]);
    }
    table
}

/// With a decimal only below 100.
pub(crate) fn time(time: f64) -> String {
    format!("{time:.*}", usize::from(time < 99.95))
}

/// How many times as fast as the peer anysem is.
pub(crate) fn ratio(peers_time: f64, our_time: f64) -> String {
    format!("{:.2}x", peers_time / our_time)
}

/// With commas between the thousands.
pub(crate) fn count(count: usize) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", self::count(thousands), count % 1000),
    }
}
