//! Base 64, base 32 and checksums. A decoder's complaint becomes its output, so the wording is Go's.

use aws_lc_rs::digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512};
use data_encoding::{BASE32, BASE32_NOPAD, BASE64, HEXLOWER};
use gotemplate::Param::String as Text;
use gotemplate::{Error, Function, Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new("b64enc", &[Text], |call, args| {
        call.meter.reserve(args.str(0).len() / 3 * 4)?;
        Ok(BASE64.encode(args.str(0)).into())
    }),
    Function::new("b64dec", &[Text], |_, args| {
        Ok(decode_base64(args.str(0)).map_or_else(complaint, Value::from))
    }),
    Function::new("b32enc", &[Text], |call, args| {
        call.meter.reserve(args.str(0).len() / 5 * 8)?;
        Ok(BASE32.encode(args.str(0)).into())
    }),
    Function::new("b32dec", &[Text], |_, args| {
        Ok(decode_base32(args.str(0)).map_or_else(complaint, Value::from))
    }),
    Function::new("sha256sum", &[Text], |_, args| Ok(checksum(&SHA256, args.str(0)))),
    Function::new("sha512sum", &[Text], |_, args| Ok(checksum(&SHA512, args.str(0)))),
    Function::new("sha1sum", &[Text], |_, args| {
        Ok(checksum(&SHA1_FOR_LEGACY_USE_ONLY, args.str(0)))
    }),
    Function::new("adler32sum", &[Text], |_, args| {
        Ok(adler2::adler32_slice(args.str(0)).to_string().into())
    }),
];

fn checksum(algorithm: &'static Algorithm, data: &[u8]) -> Value {
    HEXLOWER.encode(digest::digest(algorithm, data).as_ref()).into()
}

fn complaint(error: Error) -> Value {
    error.message().into()
}

fn is_line_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

fn without_line_breaks(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|&byte| !is_line_break(byte)).collect()
}

/// Decodes `text`, or fails with Go's message.
pub fn decode_base64(text: &[u8]) -> Result<Vec<u8>> {
    crate::base64::decode_base64(text)
        .ok_or_else(|| format!("illegal base64 data at input byte {}", base64_fault(text)).into())
}

/// The position that Go reports for `text`, which is not valid.
fn base64_fault(text: &[u8]) -> usize {
    let mut bytes =
        text.iter().copied().enumerate().filter(|&(_, byte)| !is_line_break(byte)).peekable();
    let in_alphabet =
        |&(_, byte): &(usize, u8)| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
    let left_over = std::iter::from_fn(|| bytes.next_if(in_alphabet)).count() % 4;
    match (left_over, [bytes.next(), bytes.next(), bytes.next()]) {
        (_, [None, ..]) => text.len() - left_over,
        (2, [Some((_, b'=')), None, _]) => text.len(),
        (2, [Some((_, b'=')), Some((_, b'=')), Some((at, _))])
        | (3, [Some((_, b'=')), Some((at, _)), _]) => at,
        (2, [Some((_, b'=')), Some((at, _)), _]) => at - 1,
        (_, [Some((at, _)), ..]) => at,
    }
}

/// Positions are counted without line breaks, and a few bytes after the padding go unnoticed.
fn decode_base32(text: &[u8]) -> Result<Vec<u8>> {
    let text = without_line_breaks(text);
    let end = text.iter().take_while(|byte| matches!(byte, b'A'..=b'Z' | b'2'..=b'7')).count();
    let (left_over, tail) = (end % 8, &text[end..]);
    let padding = tail.iter().take_while(|&&byte| byte == b'=').count();
    let fault = match left_over {
        _ if tail.is_empty() => (left_over > 0).then_some(end - left_over),
        _ if left_over < 2 || padding == 0 || tail.len() > 8 => Some(end),
        _ if left_over + tail.len() < 8 => Some(text.len()),
        _ if left_over + padding < 8 => Some(end + padding - 1),
        3 | 6 => Some(end),
        _ => None,
    };
    if let Some(at) = fault {
        return Err(format!("illegal base32 data at input byte {at}").into());
    }
    let mut lenient = BASE32_NOPAD.specification();
    lenient.check_trailing_bits = false;
    lenient.encoding().map_err(Error::new)?.decode(&text[..end]).map_err(Error::new)
}
