//! The operator in a real pod.

mod node;
mod optin;
