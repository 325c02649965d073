//! The broker against the mock provider and listeners on loopback.

mod commands;
mod credentials;
mod limits;
mod lookups;
mod metering;
mod outbound;
mod rig;
mod secrecy;
