//! Takes what the server pushes to the line that it concerns.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{Msg, PushInfo, PushKind};

use crate::board::Board;
use crate::layout::{Notice, Verdict};

#[derive(Default)]
pub(crate) struct Router {
    boards: Mutex<HashMap<u64, Arc<Board>>>,
    next_line: AtomicU64,
}

impl Router {
    /// Gives the number by which notices will name `board`.
    pub(crate) fn add(&self, board: Arc<Board>) -> u64 {
        // Relaxed: the number only has to be unique.
        let line = self.next_line.fetch_add(1, Ordering::Relaxed);
        self.boards.lock().insert(line, board);
        line
    }

    pub(crate) fn remove(&self, line: u64) {
        self.boards.lock().remove(&line);
    }

    pub(crate) fn deliver(&self, push: PushInfo, now: Duration) {
        // Notices are lost between these two, and the server may have restarted.
        if matches!(push.kind, PushKind::Disconnection | PushKind::Subscribe) {
            return self.renew_all();
        }
        let text = Msg::from_push_info(push).and_then(|msg| msg.get_payload::<String>().ok());
        let Some(notice) = text.as_deref().and_then(Notice::parse) else {
            return;
        };
        let Some(board) = self.boards.lock().get(&notice.line).cloned() else {
            return;
        };
        match notice.verdict {
            Verdict::Queued => board.recheck.set_by(now + notice.wait),
            verdict => board.hear(notice.ticket, verdict),
        }
    }

    pub(crate) fn renew_all(&self) {
        let boards: Vec<_> = self.boards.lock().values().cloned().collect();
        for board in boards {
            board.renewal.set_by(Duration::ZERO);
        }
    }
}
