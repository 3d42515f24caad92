//! Go's `string`: immutable bytes that need not be UTF-8.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Bound, Deref, RangeBounds};
use std::sync::Arc;

use super::heap;

const INLINE: usize = 15;
pub(super) const HEAD_BYTES: usize = size_of::<u64>();
const MAX_SHOWN: usize = 200;
const MAX_REPAIRED: usize = 64 << 10;

/// A byte string that is cheap to clone and to slice, and `Send + Sync`. Also a `[u8]`. Holds under 4 GiB.
#[derive(Clone)]
pub struct Str(Repr);

/// How a string is stored. The enum's tag fills a whole word, because copying a value whose one-byte tag was just
/// written stalls the processor.
#[derive(Clone)]
#[repr(u64)]
enum Repr {
    Inline { bytes: [u8; INLINE], len: u8 },
    Shared { buffer: Arc<Buffer>, start: u32, end: u32 },
}

struct Buffer(Vec<u8>);

impl Buffer {
    fn weight(&self) -> usize {
        self.0.capacity() + 64
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        heap::give_back(self.weight());
    }
}

/// The first bytes, padded with zeros, as a number that sorts as they do.
#[inline]
pub(super) fn head(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => {
            (0..).zip(bytes).fold(0, |head, (at, &byte)| head | u64::from(byte) << (56 - 8 * at))
        }
    }
}

impl Str {
    /// `""`.
    pub const EMPTY: Self = Self(Repr::Inline { len: 0, bytes: [0; INLINE] });

    /// The bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Repr::Shared { buffer, start, end } => &buffer.0[*start as usize..*end as usize],
        }
    }

    /// As [`head`]. Short strings are stored with their padding.
    #[inline]
    pub(super) fn head(&self) -> u64 {
        match &self.0 {
            Repr::Inline { bytes, .. } => head(bytes),
            Repr::Shared { .. } => head(self),
        }
    }

    /// The text, for a name or a message. If it is not UTF-8, it gets U+FFFD and is cut short, as the copy is not
    /// counted and can be three times the size.
    pub fn to_text(&self) -> Cow<'_, str> {
        let repaired = |_| String::from_utf8_lossy(&self[..self.len().min(MAX_REPAIRED)]);
        str::from_utf8(self).map_or_else(repaired, Cow::Borrowed)
    }

    /// A part, without copying. The range is clamped to the string.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let to = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => usize::MAX,
        }
        .min(self.len());
        let from = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        }
        .min(to);
        match &self.0 {
            Repr::Shared { buffer, start, .. } if to - from > INLINE => Self(Repr::Shared {
                buffer: buffer.clone(),
                start: start + from as u32,
                end: start + to as u32,
            }),
            _ => Self::from(&self[from..to]),
        }
    }

    /// As [`Str::slice`], for a `part` borrowed from this string, such as the result of a trim. Other bytes are copied.
    pub fn share(&self, part: &[u8]) -> Self {
        match part.as_ptr().addr().checked_sub(self.as_ptr().addr()) {
            Some(from) if from + part.len() <= self.len() => self.slice(from..from + part.len()),
            _ => Self::from(part),
        }
    }
}

impl From<&[u8]> for Str {
    #[inline]
    fn from(source: &[u8]) -> Self {
        if source.len() > INLINE {
            return Self::from(source.to_vec());
        }
        let mut bytes = [0; INLINE];
        bytes[..source.len()].copy_from_slice(source);
        Self(Repr::Inline { len: source.len() as u8, bytes })
    }
}

impl From<Vec<u8>> for Str {
    fn from(bytes: Vec<u8>) -> Self {
        if bytes.len() <= INLINE {
            return Self::from(bytes.as_slice());
        }
        let end = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
        let buffer = Buffer(bytes);
        heap::take(buffer.weight());
        Self(Repr::Shared { buffer: Arc::new(buffer), start: 0, end })
    }
}

impl From<&str> for Str {
    #[inline]
    fn from(text: &str) -> Self {
        Self::from(text.as_bytes())
    }
}

impl From<String> for Str {
    fn from(text: String) -> Self {
        Self::from(text.into_bytes())
    }
}

impl From<&Str> for Str {
    fn from(text: &Str) -> Self {
        text.clone()
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Deref for Str {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Str {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Str {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Str {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl PartialEq<str> for Str {
    fn eq(&self, other: &str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl PartialEq<&str> for Str {
    fn eq(&self, other: &&str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Str {}

impl PartialOrd for Str {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Str {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.head().cmp(&other.head()).then_with(|| self.as_bytes().cmp(other.as_bytes()))
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_text().fmt(f)
    }
}

/// Quoted and cut short, for messages.
impl fmt::Debug for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, hidden) = self.split_at(self.len().min(MAX_SHOWN));
        write!(f, "\"{}\"{}", shown.escape_ascii(), if hidden.is_empty() { "" } else { "..." })
    }
}
