//! The Kubernetes API: requests as one identity, discovery, and shared watches.
//!
//! Objects stay untyped here, since typed structs would drop the fields that they do not know.

mod client;
mod connect;
mod discovery;
mod error;
mod inbox;
mod paths;
mod watches;

pub use client::{Client, MANAGER, Mode, Propagation, in_time, within};
pub use connect::connect;
pub use discovery::{Discovery, fetch_catalog};
pub use error::ApiError;
pub use inbox::Inbox;
pub use watches::{Notice, Subscription, View, Watches};
