//! Unpacking a `.tgz` in memory. The files are slices of one buffer.

use std::io::{Cursor, Read};

use flate2::bufread::GzDecoder;
use gotemplate::Str;
use tar::EntryType;

use super::load::Quota;
use crate::Error;

/// The least that one gzip stream counts for, as an archive may be made of many empty ones.
const MEMBER_COST: usize = 4096;
/// Few charts are more than this many times their packed size.
const USUAL_RATIO: usize = 32;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";

/// The archive's files, named from below its top directory.
pub(super) fn unpack(archive: &[u8], quota: &mut Quota) -> Result<Vec<(Str, Str)>, Error> {
    let tar = Str::from(inflate(archive, quota)?);
    let mut files = Vec::new();
    let mut reader = tar::Archive::new(Cursor::new(tar.as_bytes()));
    for entry in reader.entries_with_seek().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let path = entry.path_bytes();
        let path = String::from_utf8_lossy(&path);
        match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Regular if path.ends_with('/') => continue,
            EntryType::Regular | EntryType::Continuous => {}
            _ => return Err(Error::Archive(format!("{path:.200} is a link or a special file"))),
        }
        let name = chart_path(&path)
            .ok_or_else(|| Error::Archive(format!("{path:.200} is outside the chart's folder")))?;
        let [start, size] = [entry.raw_file_position(), entry.size()]
            .map(|n| usize::try_from(n).unwrap_or(usize::MAX));
        let data = tar.slice(start..start.saturating_add(size));
        if data.len() != size {
            return Err(Error::Archive(format!("{path:.200} is cut short")));
        }
        files.push(quota.admit(name.into(), data)?);
    }
    Ok(files)
}

fn inflate(mut input: &[u8], quota: &mut Quota) -> Result<Vec<u8>, Error> {
    if !input.starts_with(GZIP_MAGIC) {
        return Err(Error::Archive("not a gzip file".into()));
    }
    // A gzip stream ends with its unpacked size. That may be false, so it serves only as a hint.
    let claimed = input.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
    let mut tar =
        vec![0; claimed.min(input.len().saturating_mul(USUAL_RATIO)).min(quota.bytes_left())];
    let mut start = 0;
    while input.starts_with(GZIP_MAGIC) {
        let mut member = GzDecoder::new(&mut input).take(quota.bytes_left() as u64 + 1);
        // One read for all that is expected: between reads, the decoder must copy its window.
        let length = member.read(&mut tar[start..]).map_err(damaged)?;
        tar.truncate(start + length);
        member.read_to_end(&mut tar).map_err(damaged)?;
        quota.take_bytes((tar.len() - start).max(MEMBER_COST))?;
        start = tar.len();
    }
    // The quota counts the buffer's length, so its spare capacity is given back.
    tar.shrink_to_fit();
    Ok(tar)
}

fn damaged(error: std::io::Error) -> Error {
    Error::Archive(format!("damaged: {}", error.to_string().escape_debug()))
}

/// The path without its top directory, made plain. `None` if it leaves the chart.
fn chart_path(path: &str) -> Option<String> {
    let (top, rest) = path.split_once(if path.contains('\\') { '\\' } else { '/' })?;
    let mut parts = Vec::new();
    for part in rest.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    let name = parts.join("/");
    let is_absolute =
        rest.starts_with(['/', '\\']) || matches!(name.as_bytes(), [_, b':', b'/', ..]);
    (top != "Chart.yaml" && !name.is_empty() && !name.starts_with("..") && !is_absolute)
        .then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_false_claim_of_size_holds_no_memory() {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(&b"text"[..], <_>::default())
            .read_to_end(&mut packed)
            .unwrap();
        packed.extend([0xff; 1500]);
        let tar = inflate(&packed, &mut Quota::default()).unwrap();
        assert_eq!((&tar[..], tar.capacity()), (&b"text"[..], 4));
    }
}
