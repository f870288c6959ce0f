//! What lets a change merge with no person, and what follows when the base breaks. `docs/reference/evidence.md` is its
//! manual.
//!
//! [`survey`] sorts a change's files, with the help of [`scripts`], and [`evidence`] says which runs can tell something
//! about it. [`auto`] lists what keeps it from merging by itself. [`base_log`] is the runners' shared record of their
//! merges, [`red`] finds out whether the base fails, [`culprit`] whose fault that is, and [`revert`] when an issue's
//! merge is to be undone.

pub mod auto;
pub mod base_log;
pub mod culprit;
pub mod evidence;
pub mod pull_checks;
pub mod record;
pub mod red;
pub mod revert;
pub mod scripts;
pub mod survey;
mod test_files;
pub mod wording;
