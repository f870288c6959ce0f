//! The runner with the real `git`, real processes, and shell lines as agents. What is about git or the gate runs on the
//! sandbox and on a real Gitea.
#![cfg(unix)]

mod accounts;
mod actions_runner;
mod agents;
mod app;
mod clones;
mod commands;
#[cfg(target_os = "linux")]
mod confinement;
mod describing;
mod evidence;
mod fallback;
mod faults;
mod fix_rounds;
mod gitea_actions;
mod handouts;
mod hearing;
mod histories;
mod keeping;
mod landing;
mod merge_queue;
mod merging;
mod obstacles;
mod outside;
mod paying;
mod publishing;
mod red_base;
mod release_1;
mod repo_rules;
mod rig;
mod same_truth;
mod secrets;
mod sharing;
mod steering;
mod stopping;
mod unnamed_pulls;
mod verifying;
