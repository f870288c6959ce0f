//! What the plugin can be asked to do.

pub mod cron;
pub mod doctor;
pub mod launch;
pub mod tick;
pub mod views;
