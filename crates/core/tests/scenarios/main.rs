//! The product's behaviour, told as scenarios: the real code, over real HTTP, against the sandbox, on its clock.

mod briefs;
mod budget;
mod by_hand;
mod claiming;
mod commands;
mod database;
mod failures;
mod handoffs;
mod harness;
mod labels;
mod large_queues;
mod leases;
mod notes;
mod odd_answers;
mod own_assignment;
mod pipeline;
mod progress;
mod pull_requests;
mod refusals;
mod release_1_0;
mod runaway_answers;
mod stopping;
mod trust;
mod unattended;
mod wakes;
mod who_may_act;
