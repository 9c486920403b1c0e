//! Puts a report into words.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Formatter};
use std::collections::HashMap;

use anysem_core::diagnostics::{Kind, Owner, Site};

use super::cause::Cause;
use super::deadlock::Edge;
use super::snapshot::{Entry, Queue, Snapshot};

/// How many rows with the same state and line, or steps of a deadlock, are shown without `{:#}`.
const ROWS: usize = 10;

pub(super) fn write(f: &mut Formatter<'_>, snapshot: &Snapshot, causes: &[Cause]) -> fmt::Result {
    if snapshot.queues.is_empty() {
        return writeln!(f, "Nothing is waiting.");
    }
    let text = Text {
        snapshot,
        rows: if f.alternate() { usize::MAX } else { ROWS },
    };
    if causes.is_empty() {
        writeln!(f, "No likely cause: nothing has been in the way for long.")?;
    }
    for (index, cause) in causes.iter().enumerate() {
        let heading = if index == 0 { "Likely cause" } else { "Also" };
        writeln!(f, "{heading}: {}", text.cause(cause).join("\n  "))?;
    }
    (0..snapshot.queues.len()).try_for_each(|queue| text.write_queue(f, queue))
}

struct Text<'a> {
    snapshot: &'a Snapshot,
    rows: usize,
}

impl Text<'_> {
    /// A title, the evidence, and what to do.
    fn cause(&self, cause: &Cause<'_>) -> Vec<String> {
        let (title, entry, fact, wait, advice) = match *cause {
            Cause::Deadlock(ref cycle) => return self.deadlock(cycle),
            Cause::NeverPolled { granted, wait } => (
                "an acquire was granted, but nobody polls it.",
                granted,
                format!("got its turn {} ago", age(granted)),
                wait,
                "Drop that future or go on polling it, and check that its thread is not blocked.",
            ),
            Cause::TooLarge(waiter) => (
                "a request is for more permits than exist.",
                waiter,
                format!(
                    "wants {}, but the total is {}",
                    self.weight(waiter),
                    self.queue(waiter).total()
                ),
                None,
                "Everyone behind it waits too. Ask for fewer, or add permits.",
            ),
            Cause::Paused(waiter) => (
                "a pause has not ended.",
                waiter,
                format!("has waited for {}", age(waiter)),
                None,
                "Call `resume`.",
            ),
            Cause::HeldLong { holder, wait } => (
                if self.queue(holder).is_lock() {
                    "a lock has been held for long."
                } else {
                    "a permit has been held for long."
                },
                holder,
                format!("has held it for {}", age(holder)),
                wait,
                if holder.is_job {
                    "That job is slow or stuck, or is in a stream that nobody polls."
                } else {
                    "Its guard is stored or leaked, or its holder is slow or stuck."
                },
            ),
            Cause::Empty(waiter) => (
                "a semaphore has no permits.",
                waiter,
                format!("has waited for {}", age(waiter)),
                None,
                "Only `add_permits` or `close` ends the wait.",
            ),
            Cause::Throttled(waiter) => (
                "a limiter is holding work back.",
                waiter,
                format!("has waited for {}", age(waiter)),
                None,
                "It waits for a rate, a key's limit or a timed pause, and not for a free slot.",
            ),
        };
        let (name, who, site) = (self.name(entry.queue), self.who(entry), line(entry.site));
        let mut lines = Vec::from([title.into(), format!("{name}: {who} at {site} {fact}.")]);
        lines.extend(wait.map(|wait| format!("That task {}.", self.waits(wait))));
        lines.push(advice.into());
        lines
    }

    fn deadlock(&self, cycle: &[Edge<'_>]) -> Vec<String> {
        let first = cycle[0].holder;
        let (title, advice) = if cycle
            .iter()
            .all(|edge| edge.holder.is_job && edge.wait.queue == first.queue)
        {
            (
                "a job waits for its own pool or limiter.",
                "No slot is left for the inner work. Give that work a limit of its own.",
            )
        } else if cycle.iter().all(|edge| edge.holder.owner == first.owner) {
            (
                "a task waits for what it holds itself.",
                "Drop the guard first. If it moved to another task, or is in another branch of a \
                 join, its holder is slow or stuck.",
            )
        } else {
            (
                "tasks each hold what another waits for.",
                "Take them in the same order everywhere, or all in one request.",
            )
        };
        let step = |Edge { holder, wait }: &Edge<'_>| {
            let (who, name) = (self.who(holder), self.name(holder.queue));
            format!(
                "{who} took {name} at {} and {}.",
                line(holder.site),
                self.waits(wait)
            )
        };
        let mut lines = Vec::from([title.into()]);
        lines.extend(cycle.iter().take(self.rows).map(step));
        if cycle.len() > self.rows {
            lines.push(format!("... and {} more.", cycle.len() - self.rows));
        }
        lines.push(advice.into());
        lines
    }

    fn write_queue(&self, f: &mut Formatter<'_>, index: usize) -> fmt::Result {
        let queue = &self.snapshot.queues[index];
        let status = &queue.status;
        write!(
            f,
            "\n{}, made at {}",
            self.name(index),
            line(status.made_at)
        )?;
        if !queue.is_lock() && status.kind != Kind::RateLimiter {
            write!(f, ": {} of {} in use", queue.in_use(), queue.total())?;
        }
        if status.total < 0 {
            write!(
                f,
                ", {} more removed than existed",
                status.total.unsigned_abs()
            )?;
        }
        writeln!(f, "{}", if status.paused { ", paused" } else { "" })?;
        if let Some(site) = status.forgotten_at {
            writeln!(
                f,
                "  The last permit to be forgotten was taken at {}.",
                line(site)
            )?;
        }
        self.write_rows(f, "holding", &queue.holders)?;
        self.write_rows(f, "granted, not polled", &queue.granted)?;
        self.write_rows(f, "waiting", &queue.waiters)
    }

    fn write_rows(&self, f: &mut Formatter<'_>, state: &str, entries: &[Entry]) -> fmt::Result {
        let mut counts = HashMap::<_, usize>::new();
        let mut shortened = Vec::new();
        for entry in entries {
            let count = counts.entry(entry.site).or_default();
            if *count < self.rows {
                let (weight, age, who) = (self.weight(entry), age(entry), self.who(entry));
                let site = line(entry.site);
                writeln!(f, "  {state:19}  {weight:11} {age:>7}  {who:8}  {site}")?;
            } else if *count == self.rows {
                shortened.push(entry.site);
            }
            *count += 1;
        }
        shortened.into_iter().try_for_each(|site| {
            let more = counts[site] - self.rows;
            writeln!(f, "  {state:19}  {more} more at {}", line(site))
        })
    }

    fn queue(&self, entry: &Entry) -> &Queue {
        &self.snapshot.queues[entry.queue]
    }

    fn name(&self, queue: usize) -> String {
        match self.snapshot.queues[queue].status.kind {
            Kind::Key => format!("KeyedPool key #{}", queue + 1),
            kind => format!("{kind:?} #{}", queue + 1),
        }
    }

    fn who(&self, entry: &Entry) -> String {
        let number = self.snapshot.owner_numbers[&entry.owner];
        match entry.owner {
            Owner::Task(_) => format!("task {number}"),
            Owner::Thread(_) => format!("thread {number}"),
            Owner::Unknown => "a task".into(),
        }
    }

    fn waits(&self, wait: &Entry) -> String {
        format!("waits for {} at {}", self.name(wait.queue), line(wait.site))
    }

    fn weight(&self, entry: &Entry) -> String {
        let queue = self.queue(entry);
        let unit = match queue.status.kind {
            _ if queue.is_lock() && queue.total() == 1 => return "lock".into(),
            Kind::RwLock => return if entry.weight == 1 { "read" } else { "write" }.into(),
            Kind::Semaphore => "permit",
            Kind::RateLimiter => "token",
            _ => "slot",
        };
        let plural = if entry.weight == 1 { "" } else { "s" };
        format!("{} {unit}{plural}", entry.weight)
    }
}

fn line(site: Site) -> String {
    format!("{}:{}", site.file(), site.line())
}

fn age(entry: &Entry) -> String {
    format!("{:.1}s", entry.age.as_secs_f64())
}
