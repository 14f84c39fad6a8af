//! The files that a command writes, and the folder that keeps them whole.

pub(super) mod claims;
pub(super) mod export;
pub(super) mod folder;
pub(super) mod journal;
pub(super) mod study;
pub(super) mod tidy;
