//! DSA keys of 2048 bits with a 256-bit subgroup, which the cryptography library does not offer.

use gotemplate::Result;
use num_bigint::BigUint;

use super::key::sequence;
use crate::funcs::random::fill;

/// Random candidates need few Miller-Rabin rounds; these leave an error below 2^-100.
const MODULUS_ROUNDS: usize = 5;
const ORDER_ROUNDS: usize = 27;

/// A new key as the DER sequence of version, p, q, g, y and x.
pub fn generate() -> Result<Vec<u8>> {
    let mut small_primes = Vec::new();
    for odd in (3..20_000_u32).step_by(2) {
        if small_primes
            .iter()
            .take_while(|&&prime| prime * prime <= odd)
            .all(|prime| odd % prime != 0)
        {
            small_primes.push(odd);
        }
    }
    let q = prime(256, &BigUint::from(2_u8), ORDER_ROUNDS, &small_primes)?;
    let p = prime(2048, &(&q * 2_u8), MODULUS_ROUNDS, &small_primes)?;
    let cofactor = (&p - 1_u8) / &q;
    let mut powers = (2..=u8::MAX).map(|base| BigUint::from(base).modpow(&cofactor, &p));
    let g = powers.find(|power| power.bits() > 1).ok_or("no generator was found")?;
    let x = random_below(&(&q - 1_u8))? + 1_u8;
    let y = g.modpow(&x, &p);
    Ok(sequence(|fields| {
        fields.next().write_u8(0);
        for number in [p, q, g, y, x] {
            fields.next().write_bigint_bytes(&number.to_bytes_be(), true);
        }
    }))
}

/// The surplus of 128 bits makes the bias of the remainder negligible.
fn random_below(bound: &BigUint) -> Result<BigUint> {
    let bytes = fill(vec![0; bound.bits().div_ceil(8) as usize + 16])?;
    Ok(BigUint::from_bytes_be(&bytes) % bound)
}

/// A prime of exactly `bits` bits that is one more than a multiple of `step`.
fn prime(bits: u64, step: &BigUint, rounds: usize, small_primes: &[u32]) -> Result<BigUint> {
    let lowest = BigUint::from(1_u8) << (bits - 1);
    loop {
        let candidate = (random_below(&lowest)? + &lowest) / step * step + 1_u8;
        let promising = candidate.bits() == bits
            && small_primes.iter().all(|prime| (&candidate % prime).bits() > 0);
        if promising && is_probable_prime(&candidate, rounds)? {
            return Ok(candidate);
        }
    }
}

fn is_probable_prime(candidate: &BigUint, rounds: usize) -> Result<bool> {
    let minus_one = candidate - 1_u8;
    let twos = minus_one.trailing_zeros().unwrap_or(0);
    for _ in 0..rounds {
        let base = random_below(&(candidate - 3_u8))? + 2_u8;
        let power = base.modpow(&(&minus_one >> twos), candidate);
        let is_one = power.bits() == 1;
        let squares = std::iter::successors(Some(power), |power| Some(power * power % candidate));
        if !is_one && !squares.take(twos as usize).any(|square| square == minus_one) {
            return Ok(false);
        }
    }
    Ok(true)
}
