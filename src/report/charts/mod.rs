//! Which charts are made of results and plans. `drawing` draws them.

pub(super) mod claimed;
pub(super) mod figures;
pub(super) mod gantt;
pub(super) mod over_time;
pub(super) mod timelines;
pub(super) mod tradeoff;
