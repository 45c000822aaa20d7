//! The Prometheus endpoint.

mod address;
mod connection;
mod exposition;
mod http;
mod page;
mod selection;
mod server;

pub(crate) use address::parse_address;
pub(crate) use page::page;
pub(crate) use server::Endpoint;
