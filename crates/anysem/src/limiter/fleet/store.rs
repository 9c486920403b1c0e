//! The seam between a limiter and the server that its fleet shares.

use super::message::{Message, Scope};
use super::reply::Reply;

/// One process's connection to the state that its fleet shares.
/// [`Builder::build_shared`](crate::limiter::Builder::build_shared) takes it, and has an example.
///
/// A store must keep these rules:
///
/// 1. **All or nothing.** A grant takes the slots and every token, of the limiter and of the key, in
///    one step. A job that is heavier than a limit may run alone.
/// 2. **Tokens count from the start.** Those of a grant stay in every period until the store hears
///    of its start, and leave one period after that.
/// 3. **Once only.** A message with the last number gets the same answers again. An older one
///    changes nothing.
/// 4. **Leases.** Every reply renews the process's lease. When it runs out, the process's slots go
///    back, and its grants count as started.
/// 5. **Turns.** A process that was denied is waiting, and others must not keep it waiting for ever.
///    What is kept for it is let go if it does not come within a second.
pub trait Store {
    /// Why there was no reply.
    type Error;

    /// Sends a message and returns the reply. It must fail rather than hang. The store then counts as
    /// unreachable until a later call succeeds.
    fn exchange(&self, message: &Message) -> impl Future<Output = Result<Reply, Self::Error>>;

    /// Waits for the next wake-up. One that is lost costs only time.
    fn wake_up(&self) -> impl Future<Output = WakeUp>;
}

/// What a [`Store`] may say unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeUp {
    /// It is worth asking there again. For the limiter, its limits or its pause may also have changed.
    AskAgain(Scope),
    /// The connection is being shut down. The limiter closes, and sends a last message.
    Leave,
}
