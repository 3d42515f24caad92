//! The pack that a Git server sends, checked for what unpacking it would cost and then indexed.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::ZlibDecoder;
use gix_pack::Bundle;
use gix_pack::data::entry::Header;

use crate::cache::Weigh;
use crate::context::Overdue;
use crate::error::{excerpt, root_cause};
use crate::{Error, ErrorKind, limits};

/// An indexed pack. Its files are mapped and already unlinked, so their space is freed with it.
pub(super) struct Pack(pub Bundle);

impl Weigh for Pack {
    /// Bytes on disk.
    fn weight(&self) -> usize {
        self.0.pack.data_len() + self.0.index.num_objects() as usize * 32
    }
}

impl Pack {
    /// Indexing names every object by the hash of its content, which is what makes a commit id a
    /// pin. The input must have passed [`check_size`].
    pub fn index(input: impl Read, overdue: &Overdue) -> Result<Pack, Error> {
        let folder = tempfile::tempdir().map_err(Error::temporary_file)?;
        let written = Bundle::write_to_directory(
            &mut BufReader::new(input),
            Some(folder.path()),
            &mut gix_utils::progress::Discard,
            overdue.flag(),
            None::<gix_object::find::Never>,
            gix_hash::Kind::Sha1,
            gix_pack::bundle::write::Options { thread_limit: Some(1), ..Default::default() },
        );
        let empty = || ErrorKind::Malformed.because("the server sent an empty pack");
        written.map_err(damaged)?.to_bundle().ok_or_else(empty)?.map(Pack).map_err(damaged)
    }
}

/// Refuses a pack that would take too much memory to unpack.
///
/// An object can be a delta on another, which can be a delta too. Unpacking may hold such a chain
/// whole, and a few bytes of delta can describe a huge object, so the download's size bounds nothing.
pub(super) fn check_size(input: impl Read, overdue: &Overdue) -> Result<(), Error> {
    let mut input = BufReader::new(input);
    let mut header = [0; 12];
    input.read_exact(&mut header).map_err(damaged)?;
    let (_, objects) = gix_pack::data::header::decode(&header).map_err(damaged)?;
    if objects > limits::GIT_OBJECTS {
        let message = format!("the commit has more than {} files and folders", limits::GIT_OBJECTS);
        return Err(ErrorKind::TooLarge.because(message));
    }
    // The bytes of the chain that ends at each offset.
    let mut chains = HashMap::new();
    // A base named by its hash cannot be found yet, so all such deltas count as one chain.
    let (mut longest, mut unplaced) = (0, 0);
    let mut offset = header.len() as u64;
    for _ in 0..objects {
        overdue.check()?;
        let entry = gix_pack::data::Entry::from_read(&mut input, offset, 20).map_err(damaged)?;
        limits::GIT_OBJECT.check(entry.decompressed_size)?;
        let (size, compressed) = measure(&mut input, &entry).map_err(damaged)?;
        limits::GIT_OBJECT.check(size)?;
        let base = match entry.header {
            Header::OfsDelta { base_distance } => {
                offset.checked_sub(base_distance).and_then(|base| chains.get(&base).copied())
            }
            Header::RefDelta { .. } => None,
            _ => Some(0),
        };
        match base {
            Some(base) => {
                chains.insert(offset, base + size);
                longest = longest.max(base + size);
            }
            None => unplaced += size,
        }
        limits::GIT_CHAIN.check(longest + unplaced)?;
        offset = entry.data_offset + compressed;
    }
    Ok(())
}

/// Reads past an entry's data. Returns the bytes that unpacking it takes, and those it takes here.
fn measure(input: impl BufRead, entry: &gix_pack::data::Entry) -> io::Result<(u64, u64)> {
    let mut data = ZlibDecoder::new(input).take(entry.decompressed_size + 1);
    let mut size = entry.decompressed_size;
    if entry.header.is_delta() {
        // A delta starts with the sizes of its base and of its result.
        read_size(&mut data)?;
        size = size.max(read_size(&mut data)?);
    }
    io::copy(&mut data, &mut io::sink())?;
    if data.limit() != 1 {
        return Err(io::Error::other("an object is not of its declared size"));
    }
    Ok((size, data.get_ref().total_in()))
}

/// Reads a size that is written with seven bits in each byte, lowest bits first.
fn read_size(input: &mut impl Read) -> io::Result<u64> {
    let (mut size, mut byte) = (0, [0]);
    for shift in (0..63).step_by(7) {
        input.read_exact(&mut byte)?;
        size |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(size);
        }
    }
    Err(io::Error::other("a delta has an impossible size"))
}

pub(super) fn damaged(error: impl std::error::Error + 'static) -> Error {
    let cause = excerpt(&root_cause(&error).to_string());
    ErrorKind::Malformed.because(format!("cannot read the commit: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// A tiny file and `deltas` deltas that each claim a result of 64 MiB.
    fn claims(deltas: u8, header: impl Fn(u64, u64) -> Header) -> Result<(), Error> {
        let mut pack = [b"PACK\0\0\0\x02\0\0\0".as_slice(), &[deltas + 1]].concat();
        let (first, mut previous) = (12, 12);
        for number in 0..=deltas {
            let (here, data) = (pack.len() as u64, [5, 0x80, 0x80, 0x80, 0x20]);
            let header =
                if number == 0 { Header::Blob } else { header(here - first, here - previous) };
            header.write_to(data.len() as u64, &mut pack).unwrap();
            let mut encoder = flate2::write::ZlibEncoder::new(&mut pack, Default::default());
            encoder.write_all(&data).and_then(|()| encoder.try_finish()).unwrap();
            previous = here;
        }
        check_size(pack.as_slice(), &Overdue::default())
    }

    #[test]
    fn a_small_pack_that_unpacks_to_a_long_chain_is_refused() {
        let chained = |_, base_distance| Header::OfsDelta { base_distance };
        let by_hash = |_, _| Header::RefDelta { base_id: gix_hash::Kind::Sha1.null() };
        claims(20, |base_distance, _| Header::OfsDelta { base_distance }).unwrap();
        claims(3, chained).unwrap();
        assert_eq!(claims(4, chained).unwrap_err().kind(), ErrorKind::TooLarge);
        assert_eq!(claims(4, by_hash).unwrap_err().kind(), ErrorKind::TooLarge);
    }

    #[test]
    fn too_many_objects_are_refused_at_the_header() {
        let error = check_size(&b"PACK\0\0\0\x02\xff\xff\xff\xff"[..], &Overdue::default());
        assert_eq!(error.unwrap_err().kind(), ErrorKind::TooLarge);
    }
}
