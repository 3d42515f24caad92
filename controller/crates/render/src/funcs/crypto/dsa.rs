//! New DSA keys, which AWS-LC does not make. `crypto-primes` finds the primes and `crypto-bigint` does the arithmetic.

use std::iter;

use crypto_bigint::{BoxedUint, NonZero, RandomBits, RandomMod, Resize};
use crypto_primes::fips::{self, FipsOptions};
use crypto_primes::hazmat::SieveFactory;
use crypto_primes::{Flavor, random_prime, sieve_and_find};
use getrandom::SysRng;
use getrandom::rand_core::{CryptoRng, UnwrapErr};

use super::key::{Error, sequence, to_pem};

/// The sizes of the modulus `p` and of the subgroup's order `q`, as in Helm's keys.
const P_BITS: u32 = 2048;
const Q_BITS: u32 = 256;

/// The test for `p`: trial division, three rounds of Miller-Rabin and a Lucas test.
const P_TEST: FipsOptions =
    FipsOptions::with_mr_iterations(3).with_lucas_test().with_trial_division_test();

/// A new key, in the PEM form that OpenSSL calls traditional.
pub fn generate() -> Result<String, Error> {
    let rng = &mut UnwrapErr(SysRng);
    let (one, two) = (BoxedUint::one(), BoxedUint::from(2_u8).resize(P_BITS));
    let q: BoxedUint = random_prime(rng, Flavor::Any, Q_BITS);
    let candidates = Moduli { step: non_zero((&q).resize(P_BITS).shl(1))? };
    let p = sieve_and_find(rng, candidates, |rng, p| fips::is_prime(rng, Flavor::Any, p, P_TEST));
    let p = p.ok().flatten().and_then(|p| p.to_odd().into_option()).ok_or(Error::Failed)?;

    // Raising any number to this power gives a member of the subgroup, and every member but 1 generates it.
    let cofactor = p.wrapping_sub(&one).div_rem(&non_zero(q.clone())?).0;
    let g = two.pow_mod(&cofactor, &p);
    if g == one {
        return Err(Error::Failed);
    }
    let x = BoxedUint::random_mod_vartime(rng, &non_zero(q.wrapping_sub(&one))?).wrapping_add(&one);
    let y = g.pow_mod(&x, &p);

    let der = sequence(|fields| {
        // The version of the format.
        fields.next().write_u8(0);
        for number in [&*p, &q, &g, &y, &x] {
            fields.next().write_bigint_bytes(&number.to_be_bytes_trimmed_vartime(), true);
        }
    });
    Ok(to_pem("DSA PRIVATE KEY", der))
}

fn non_zero(number: BoxedUint) -> Result<NonZero<BoxedUint>, Error> {
    NonZero::new(number).into_option().ok_or(Error::Failed)
}

/// Gives the library's search its candidates for `p`: random numbers that are one more than a multiple of `step`.
struct Moduli {
    step: NonZero<BoxedUint>,
}

impl SieveFactory for Moduli {
    type Item = BoxedUint;
    type Sieve = iter::Filter<iter::Once<BoxedUint>, fn(&BoxedUint) -> bool>;

    fn make_sieve<R: CryptoRng + ?Sized>(
        &mut self,
        rng: &mut R,
        _: Option<&Self::Sieve>,
    ) -> Result<Option<Self::Sieve>, crypto_primes::Error> {
        let random = BoxedUint::random_bits(rng, P_BITS);
        let candidate = random.wrapping_sub(random.rem(&self.step)).wrapping_add(BoxedUint::one());
        Ok(Some(iter::once(candidate).filter(|candidate| candidate.bit_width() == P_BITS)))
    }
}
