//! The numbers of new RSA keys, which AWS-LC makes no faster than Helm does, and of DSA keys, which it lacks.
//!
//! The arithmetic is generic, and so is compiled where it is used. As a crate of its own, it can be optimised in
//! test builds too.

mod prime;

use crypto_bigint::modular::{FixedMontyForm, FixedMontyParams};
use crypto_bigint::{Concat, NonZero, Odd, U256, U1024, U2048, U4096, Uint};

/// The public exponent that Go uses.
const E: u32 = 65537;

/// The search was told to stop, or the system gave no random numbers.
#[derive(Debug)]
pub struct Error;

/// Is asked at each candidate whether the search may go on, so it must be cheap.
pub type GoOn<'a> = &'a dyn Fn() -> bool;

/// A key's numbers, each big-endian.
pub type Numbers = Vec<Vec<u8>>;

/// A new RSA key, in the order of PKCS #1: n, e, d, p, q, d mod (p - 1), d mod (q - 1), and 1/q mod p.
pub fn rsa_2048(go_on: GoOn<'_>) -> Result<Numbers, Error> {
    rsa::<{ U1024::LIMBS }, { U2048::LIMBS }>(go_on)
}

/// As [`rsa_2048`].
pub fn rsa_4096(go_on: GoOn<'_>) -> Result<Numbers, Error> {
    rsa::<{ U2048::LIMBS }, { U4096::LIMBS }>(go_on)
}

fn rsa<const HALF: usize, const WHOLE: usize>(go_on: GoOn<'_>) -> Result<Numbers, Error>
where
    Uint<HALF>: Concat<HALF, Output = Uint<WHOLE>>,
{
    let odd_prime = || prime::random(&Uint::<HALF>::from_u8(2), go_on);
    loop {
        if let Some(numbers) = rsa_from(odd_prime()?, odd_prime()?) {
            return Ok(numbers);
        }
    }
}

/// `None` for the rare primes that do not suit the exponent.
fn rsa_from<const HALF: usize, const WHOLE: usize>(
    p: Odd<Uint<HALF>>,
    q: Odd<Uint<HALF>>,
) -> Option<Numbers>
where
    Uint<HALF>: Concat<HALF, Output = Uint<WHOLE>>,
{
    let (e, p_less, q_less) = (Uint::<WHOLE>::from_u32(E), less_one(&p)?, less_one(&q)?);
    let d = e.invert_mod(&p_less.lcm(&q_less).to_nz().into_option()?).into_option()?;
    let whole = [p.concatenating_mul(q.as_ref()), e, d];
    let halves = [*p, *q, d.rem(&p_less), d.rem(&q_less), q.invert_odd_mod(&p).into_option()?];
    Some(whole.iter().map(bytes).chain(halves.iter().map(bytes)).collect())
}

/// A new DSA key of 2048 bits with a 256-bit subgroup, in the order p, q, g, y and x.
pub fn dsa(go_on: GoOn<'_>) -> Result<Numbers, Error> {
    loop {
        let q = prime::random(&U256::from_u8(2), go_on)?;
        let p = prime::random(&q.resize::<{ U2048::LIMBS }>().shl(1), go_on)?;
        if let Some(numbers) = dsa_from(p, q, &random_number()?) {
            return Ok(numbers);
        }
    }
}

/// `seed` is so much longer than `q` that its remainder has no bias to speak of. `None` if 2 gives no generator.
fn dsa_from(p: Odd<U2048>, q: Odd<U256>, seed: &U1024) -> Option<Numbers> {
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
    getrandom::fill(&mut bytes).map_err(|_| Error)?;
    Ok(Uint::from_be_slice(&bytes))
}
