//! The numbers of the keys that AWS-LC makes more slowly than Helm (RSA of 2048 bits) or not at all (DSA).
//!
//! The arithmetic is generic, and so is compiled where it is used. As a crate of its own, it can be optimised in
//! test builds too.

mod prime;

use crypto_bigint::modular::{FixedMontyForm, FixedMontyParams};
use crypto_bigint::{NonZero, Odd, U256, U1024, U2048, Uint};
use getrandom::Error;

/// The public exponent that Go uses.
const E: u32 = 65537;

/// A new RSA key, as the big-endian numbers of PKCS #1: n, e, d, p, q, d mod (p - 1), d mod (q - 1), and 1/q mod p.
pub fn rsa_2048() -> Result<Vec<Vec<u8>>, Error> {
    loop {
        let (p, q) = (prime::random(&U1024::from_u8(2))?, prime::random(&U1024::from_u8(2))?);
        if let Some(numbers) = rsa_from(p, q) {
            return Ok(numbers);
        }
    }
}

/// `None` for the rare primes that do not suit the exponent.
fn rsa_from(p: Odd<U1024>, q: Odd<U1024>) -> Option<Vec<Vec<u8>>> {
    let (p_less, q_less) = (less_one(&p)?, less_one(&q)?);
    let totient: U2048 = p_less.concatenating_mul(q_less.as_ref());
    let d = U2048::from_u32(E).invert_mod(&totient.to_nz().into_option()?).into_option()?;
    let n: U2048 = p.concatenating_mul(q.as_ref());
    let q_inverse = q.invert_odd_mod(&p).into_option()?;
    let whole = [n, U2048::from_u32(E), d];
    let halves = [*p, *q, d.rem(&p_less), d.rem(&q_less), q_inverse];
    Some(whole.iter().map(bytes).chain(halves.iter().map(bytes)).collect())
}

/// A new DSA key of 2048 bits with a 256-bit subgroup, as the big-endian numbers p, q, g, y and x.
pub fn dsa() -> Result<Vec<Vec<u8>>, Error> {
    loop {
        let q = prime::random(&U256::from_u8(2))?;
        let p = prime::random(&q.resize::<{ U2048::LIMBS }>().shl(1))?;
        if let Some(numbers) = dsa_from(p, q, &random_number()?) {
            return Ok(numbers);
        }
    }
}

/// `seed` is so much longer than `q` that its remainder has no bias to speak of. `None` if 2 gives no generator.
fn dsa_from(p: Odd<U2048>, q: Odd<U256>, seed: &U1024) -> Option<Vec<Vec<u8>>> {
    let cofactor = less_one(&p)?.div_rem(q.as_nz_ref()).0;
    let g = FixedMontyForm::one(&FixedMontyParams::new(p)).double().pow(&cofactor);
    let x = seed.rem(&less_one(&q)?).wrapping_add(&Uint::ONE);
    let (g, y) = (g.retrieve(), g.pow(&x).retrieve());
    (g != Uint::ONE).then(|| vec![bytes(&p), bytes(&q), bytes(&g), bytes(&y), bytes(&x)])
}

fn less_one<const LIMBS: usize>(number: &Uint<LIMBS>) -> Option<NonZero<Uint<LIMBS>>> {
    number.wrapping_sub(&Uint::ONE).to_nz().into_option()
}

fn bytes<const LIMBS: usize>(number: &Uint<LIMBS>) -> Vec<u8> {
    number.to_be_bytes().iter().copied().skip_while(|byte| *byte == 0).collect()
}

fn random_number<const LIMBS: usize>() -> Result<Uint<LIMBS>, Error> {
    let mut bytes = vec![0; Uint::<LIMBS>::BYTES];
    getrandom::fill(&mut bytes)?;
    Ok(Uint::from_be_slice(&bytes))
}
