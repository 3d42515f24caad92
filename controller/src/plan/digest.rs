//! Digests that are safe to show.
//!
//! Anyone who can read a resource sees the digests in its status. One that covers a secret also covers a salt that
//! is stored only in Secrets, so that guesses cannot be tried against it.

use aws_lc_rs::digest::{Context, SHA256};
use data_encoding::HEXLOWER;

/// SHA-256 of a sequence of parts, in hex.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = Context::new(&SHA256);
    for part in parts {
        hash.update(&(part.as_ref().len() as u64).to_be_bytes());
        hash.update(part.as_ref());
    }
    HEXLOWER.encode(hash.finish().as_ref())
}

/// 128 random bits, in hex.
pub fn new_salt() -> String {
    let mut salt = [0; 16];
    aws_lc_rs::rand::fill(&mut salt).expect("the system has a source of randomness");
    HEXLOWER.encode(&salt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_do_not_run_together() {
        assert_ne!(digest(["ab", "c"]), digest(["a", "bc"]));
    }
}
