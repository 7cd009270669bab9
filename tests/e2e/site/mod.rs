//! Tests the web site over plain HTTP.

mod access;
mod accounts;
mod admin;
mod volunteers;
