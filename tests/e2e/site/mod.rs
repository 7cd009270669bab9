//! The web site, over plain HTTP.

mod accounts;
mod admin;
mod doors;
mod volunteers;
