//! The answer to "when may this job start?"

use crate::limiter::demand::{Demand, QuotaId};
use crate::rate::time::{NEVER, Nanos};

/// Why a job cannot start now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lack {
    Pause {
        until: Nanos,
    },
    /// It lets others go first, until then.
    Yield {
        until: Nanos,
    },
    Slots,
    /// Those of its fleet, which is to be asked again then.
    FleetSlots {
        until: Nanos,
    },
    Tokens {
        /// The quota that takes longest, and the index of that period among all, if it is known.
        quota: QuotaId,
        period: Option<usize>,
        /// Not after now if the tokens are there, but jobs that were offered a start need them.
        due: Nanos,
        has_slots: bool,
    },
}

impl Lack {
    /// Whether it helps if a job with that demand loses its offer.
    pub(crate) fn is_eased_by(self, offered: &Demand) -> bool {
        match self {
            Self::Yield { .. } | Self::FleetSlots { .. } => false,
            // Spaced starts and probes are offered one at a time.
            Self::Pause { until } => until == NEVER,
            Self::Slots => true,
            Self::Tokens { quota, .. } => offered.charges.get(quota) > 0,
        }
    }

    /// When the passing of time alone will end it.
    #[inline]
    pub(crate) fn ends_at(self, now: Nanos) -> Nanos {
        match self {
            Self::Pause { until } | Self::Yield { until } | Self::FleetSlots { until } => until,
            Self::Tokens { due, has_slots, .. } if has_slots && due > now => due,
            Self::Tokens { .. } | Self::Slots => NEVER,
        }
    }
}
