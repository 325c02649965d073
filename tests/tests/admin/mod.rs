//! The admin's pages and JSON API, and the user API.

mod browser;
mod fuzz;
mod json;
mod owner;
mod privacy;
mod redis;
mod sign_in;
mod team;
