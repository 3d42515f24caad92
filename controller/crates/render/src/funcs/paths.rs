//! Slash-separated paths, as text only.

use gotemplate::Function;
use gotemplate::Param::String as Text;

pub static FUNCTIONS: &[Function] = &[
    Function::new("base", &[Text], |_, args| {
        let path = args.str(0);
        let nameless: &[u8] = if path.is_empty() { b"." } else { b"/" };
        Ok(path
            .share(path.rsplit(is_slash).find(|name| !name.is_empty()).unwrap_or(nameless))
            .into())
    }),
    Function::new("dir", &[Text], |_, args| Ok(clean(split_name(args.str(0)).0).into())),
    Function::new("clean", &[Text], |_, args| Ok(clean(args.str(0)).into())),
    Function::new("ext", &[Text], |_, args| {
        let (_, name) = split_name(args.str(0));
        Ok(name[memchr::memrchr(b'.', name).unwrap_or(name.len())..].into())
    }),
    Function::new("isAbs", &[Text], |_, args| Ok(args.str(0).starts_with(b"/").into())),
];

fn is_slash(byte: &u8) -> bool {
    *byte == b'/'
}

/// Splits after the last slash.
fn split_name(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

/// The shortest path that means the same.
fn clean(path: &[u8]) -> Vec<u8> {
    let absolute = path.starts_with(b"/");
    // Every name is followed by a slash until the end.
    let mut out = if absolute { vec![b'/'] } else { Vec::new() };
    let mut removable = 0_usize;
    for name in path.split(is_slash) {
        match name {
            b"" | b"." => {}
            b".." if removable > 0 => {
                removable -= 1;
                out.truncate(split_name(&out[..out.len() - 1]).0.len());
            }
            b".." if absolute => {}
            _ => {
                removable += usize::from(name != b"..");
                out.extend_from_slice(name);
                out.push(b'/');
            }
        }
    }
    match out.len() {
        0 => out.push(b'.'),
        1 => {}
        length => out.truncate(length - 1),
    }
    out
}
