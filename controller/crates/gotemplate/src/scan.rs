//! Finding where a run of bytes ends, sixteen at a time.
//!
//! Parsers spend their time on short runs of uneven length, where a loop over bytes pays for one mispredicted branch
//! each and `memchr` for a call. These are inlined, and take any few ranges.

use std::ops::RangeInclusive;

use wide::u8x16;

/// The number of leading bytes that lie in one of the ranges.
#[inline(always)]
pub fn run_of<const N: usize>(bytes: &[u8], ranges: [RangeInclusive<u8>; N]) -> usize {
    first(bytes, |block| !members(block, &ranges))
}

/// The number of leading bytes that lie in none of the ranges.
#[inline(always)]
pub fn run_until<const N: usize>(bytes: &[u8], ranges: [RangeInclusive<u8>; N]) -> usize {
    first(bytes, |block| members(block, &ranges))
}

/// The range of one byte.
#[inline(always)]
pub const fn just(byte: u8) -> RangeInclusive<u8> {
    byte..=byte
}

/// One bit for each byte that lies in one of the ranges.
#[inline(always)]
fn members(block: [u8; 16], ranges: &[RangeInclusive<u8>]) -> u16 {
    let (block, mut found) = (u8x16::from_array(block), u8x16::splat(0));
    for range in ranges {
        let (low, high) = (u8x16::splat(*range.start()), u8x16::splat(*range.end()));
        found |= block.max(low).min(high).simd_eq(block);
    }
    found.to_bitmask() as u16
}

#[inline(always)]
fn first(bytes: &[u8], stops: impl Fn([u8; 16]) -> u16) -> usize {
    let (blocks, tail) = bytes.as_chunks();
    for (index, block) in blocks.iter().enumerate() {
        if let found @ 1.. = stops(*block) {
            return 16 * index + found.trailing_zeros() as usize;
        }
    }
    16 * blocks.len() + tail.len().min(stops(padded(tail)).trailing_zeros() as usize)
}

#[cold]
fn padded(tail: &[u8]) -> [u8; 16] {
    let mut block = [0; 16];
    block[..tail.len()].copy_from_slice(tail);
    block
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_the_same_byte_as_in_a_loop() {
        let ranges = || [just(0), b'a'..=b'z', 0x7f..=0xc2];
        let is_member = |byte: &u8| ranges().iter().any(|range| range.contains(byte));
        for (length, filler) in (0..40).flat_map(|length| [(length, b'm'), (length, b'M')]) {
            for ending in (0..=u8::MAX).map(|last| vec![last, filler]).chain([vec![]]) {
                let bytes = [vec![filler; length], ending].concat();
                let count = |wanted| bytes.iter().take_while(|b| is_member(b) == wanted).count();
                let found = [run_of(&bytes, ranges()), run_until(&bytes, ranges())];
                assert_eq!(found, [count(true), count(false)], "{bytes:?}");
            }
        }
    }
}
