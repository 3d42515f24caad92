//! Digests that are safe to show.
//!
//! Anyone who can read a resource sees the digests in its status. One that covers a secret also covers a salt that
//! is stored only in Secrets, so that guesses cannot be tried against it.

use sha2::{Digest, Sha256};

/// SHA-256 of a sequence of parts, in hex.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(hash.finalize())
}

/// 128 random bits, in hex.
pub fn new_salt() -> String {
    let mut salt = [0; 16];
    aws_lc_rs::rand::fill(&mut salt).expect("the system has a source of randomness");
    hex::encode(salt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_do_not_run_together() {
        assert_ne!(digest(["ab", "c"]), digest(["a", "bc"]));
    }
}
