//! The search for a prime. Two cheap filters discard nearly every candidate, and the library's test has the last word.

use crypto_bigint::modular::FixedMontyParams;
use crypto_bigint::{CtAssign, NonZero, Odd, Uint};
use crypto_primes::{Flavor, is_prime};

use crate::{Error, GoOn};

/// Candidates from one random start. Many times the usual gap between primes.
const MAX_CANDIDATES: usize = 1 << 14;

/// A random prime that is one more than a multiple of the even `step`. Its top two bits are set, so that the product
/// of two has its full length.
pub(crate) fn random<const LIMBS: usize>(
    step: &Uint<LIMBS>,
    go_on: GoOn<'_>,
) -> Result<Odd<Uint<LIMBS>>, Error> {
    let lowest = Uint::<LIMBS>::from_u8(3).shl(Uint::<LIMBS>::BITS - 2);
    let stride = NonZero::new(*step).expect("the step is not 0");
    loop {
        let start = crate::random_number()? | lowest;
        let mut candidate = start.wrapping_sub(&start.rem(&stride)) | Uint::ONE;
        let mut sieve = Sieve::new(&candidate, step);
        for _ in 0..MAX_CANDIDATES {
            candidate = candidate.wrapping_add(step);
            if !go_on() {
                return Err(Error);
            }
            if sieve.advance()
                && candidate >= lowest
                && let Some(odd) = candidate.to_odd().into_option()
                && passes_fermat(odd)
                && is_prime(Flavor::Any, &candidate)
            {
                return Ok(odd);
            }
        }
    }
}

/// The remainders of a candidate, and of the step to the next, by each small odd prime.
struct Sieve {
    primes: Vec<i32>,
    candidate: Vec<i32>,
    step: Vec<i32>,
}

impl Sieve {
    fn new<const LIMBS: usize>(candidate: &Uint<LIMBS>, step: &Uint<LIMBS>) -> Self {
        // Past this, dividing by more primes costs about what it saves.
        let primes = odd_primes_below((Uint::<LIMBS>::BITS as usize / 4).pow(2));
        let [candidate, step] =
            [candidate, step].map(|number| remainders(&number.to_be_bytes(), &primes));
        Self { primes, candidate, step }
    }

    /// Moves on to the next candidate, and tells whether it has no small factor.
    fn advance(&mut self) -> bool {
        let mut has_no_factor = true;
        for ((remainder, step), prime) in
            self.candidate.iter_mut().zip(&self.step).zip(&self.primes)
        {
            let sum = *remainder + step;
            *remainder = if sum >= *prime { sum - prime } else { sum };
            has_no_factor &= *remainder != 0;
        }
        has_no_factor
    }
}

fn odd_primes_below(limit: usize) -> Vec<i32> {
    let (odd, mut is_composite) = ((3..limit).step_by(2), vec![false; limit]);
    for factor in odd.clone().take_while(|factor| factor * factor < limit) {
        is_composite[factor * factor..].iter_mut().step_by(factor).for_each(|mark| *mark = true);
    }
    odd.filter(|number| !is_composite[*number]).map(|prime| prime as i32).collect()
}

fn remainders(big_endian: &[u8], primes: &[i32]) -> Vec<i32> {
    let mut remainders = vec![0; primes.len()];
    for digit in big_endian.as_chunks().0.iter().skip_while(|digit| **digit == [0; 4]) {
        for (remainder, prime) in remainders.iter_mut().zip(primes) {
            let partial = (*remainder as u64) << 32 | u64::from(u32::from_be_bytes(*digit));
            *remainder = (partial % *prime as u64) as i32;
        }
    }
    remainders
}

/// Whether 2^n is 2 modulo n, in constant time. With this base, doubling takes the place of multiplying.
fn passes_fermat<const LIMBS: usize>(number: Odd<Uint<LIMBS>>) -> bool {
    let (params, modulus) = (FixedMontyParams::new(number), number.as_nz_ref());
    let mut power = *params.one();
    for bit in (0..Uint::<LIMBS>::BITS).rev() {
        power = square(&power, &params);
        power.ct_assign(&power.double_mod(modulus), number.bit(bit));
    }
    power == params.one().double_mod(modulus)
}

/// Squares a number in Montgomery form. The library's own way multiplies each pair of words twice.
fn square<const LIMBS: usize>(
    number: &Uint<LIMBS>,
    params: &FixedMontyParams<LIMBS>,
) -> Uint<LIMBS> {
    let (low, high) = number.widening_square();
    let (mut low, modulus) = (low.to_words(), params.modulus().as_words());
    // Each turn adds the multiple of the modulus that clears the lowest word, and drops that word.
    for _ in 0..LIMBS {
        let times = low[0].wrapping_mul(params.mod_neg_inv().0);
        let (_, mut carry) = times.carrying_mul_add(modulus[0], low[0], 0);
        for at in 1..LIMBS {
            (low[at - 1], carry) = times.carrying_mul_add(modulus[at], low[at], carry);
        }
        low[LIMBS - 1] = carry;
    }
    high.add_mod(&Uint::from_words(low), params.modulus().as_nz_ref())
}

#[cfg(test)]
mod tests {
    use crypto_bigint::U256;

    use super::*;

    #[test]
    fn a_search_can_be_stopped() {
        assert!(random(&U256::from_u8(2), &|| false).is_err());
    }

    #[test]
    fn the_filters_discard_no_prime_and_little_else_passes() {
        let (step, mut primes) = (U256::from_u8(2), 0);
        for start in [U256::MAX.wrapping_sub(&U256::from_u32(4000)), U256::MAX.shr(1)] {
            let (mut candidate, mut sieve) = (start, Sieve::new(&start, &step));
            for _ in 0..2000 {
                candidate = candidate.wrapping_add(&step);
                let passes = sieve.advance() && passes_fermat(candidate.to_odd().unwrap());
                assert_eq!(passes, is_prime(Flavor::Any, &candidate), "{candidate}");
                primes += usize::from(passes);
            }
        }
        assert!(primes > 20, "{primes}");
    }
}
