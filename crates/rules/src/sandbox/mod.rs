//! What an agent or a command may reach from inside the sandbox. `docs/reference/sandbox.md` has the same for users.

#![expect(clippy::disallowed_types, reason = "paths are only compared here; `Disk` says what is at them")]

pub mod agent_files;
pub mod build_files;
#[cfg(test)]
mod fake_disk;
pub mod grants;
pub mod mechanism;
pub mod network;
mod scripts;
mod toolchains;
