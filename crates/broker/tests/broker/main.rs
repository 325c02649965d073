//! The broker against the mock provider and listeners on loopback.

mod clouds;
mod commands;
mod credentials;
mod examples;
mod limits;
mod lookups;
mod metering;
mod outbound;
mod rejections;
mod removals;
mod rig;
mod secrecy;
