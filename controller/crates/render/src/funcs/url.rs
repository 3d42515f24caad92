//! `urlParse` and `urlJoin`. Go follows RFC 3986 loosely and normalises nothing, unlike libraries for the web.

use std::net::Ipv6Addr;

use data_encoding::HEXLOWER_PERMISSIVE;
use gotemplate::Param::{Map as Dict, String as Text};
use gotemplate::{Args, Call, Function, Map, Result, Str, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new("urlParse", &[Text], |call, args| {
        call.meter.reserve(args.str(0).len().saturating_mul(4))?;
        // The address may hold a password, so the message leaves it out.
        let url =
            parse(args.str(0)).map_err(|problem| format!("cannot parse the URL: {problem}"))?;
        let parts = [
            ("hostname", hostname(&url.host).to_vec()),
            ("scheme", url.scheme),
            ("opaque", url.opaque),
            ("userinfo", url.userinfo.unwrap_or_default()),
            ("host", url.host),
            ("path", url.path),
            ("query", url.query),
            ("fragment", url.fragment),
        ];
        Ok(parts.into_iter().map(|(name, text)| (name, text.into())).collect::<Map>().into())
    }),
    Function::new("urlJoin", &[Dict], join),
    // Helm resolves names only when it is told to, and templates here never reach the network.
    Function::new("getHostByName", &[Text], |_, _| Ok("".into())),
];

/// What each part may hold unescaped, beside letters and digits.
const HOST: &[u8] = b"-_.~!$&'()*+,;=:[]<>\"";
const USER: &[u8] = b"-_.~$&+,;=";
const PATH: &[u8] = b"-_.~$&+,/:;=@";
const FRAGMENT: &[u8] = b"-_.~$&+,/:;=?@!()*";
/// Reading accepts more in a user's name and password than writing leaves.
const USERINFO: &[u8] = b"-_.~!$&'()*+,;=:%@";

type Parsed<T> = Result<T, &'static str>;

/// Host, path and fragment are unescaped; the others are as written out.
#[derive(Default)]
struct Url {
    scheme: Vec<u8>,
    opaque: Vec<u8>,
    userinfo: Option<Vec<u8>>,
    host: Vec<u8>,
    path: Vec<u8>,
    query: Vec<u8>,
    fragment: Vec<u8>,
}

fn allowed(byte: u8, marks: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || marks.contains(&byte)
}

/// What comes before and after the first `mark`.
fn cut(text: &[u8], mark: u8) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(mark, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

fn escape(text: &[u8], marks: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for &byte in text {
        if allowed(byte, marks) {
            out.push(byte)
        } else {
            out.extend(format!("%{byte:02X}").bytes())
        }
    }
    out
}

/// Decodes `%XX`, which may only stand for a byte that is `permitted`.
fn unescape(text: &[u8], permitted: fn(u8) -> bool) -> Parsed<Vec<u8>> {
    let mut pieces = text.split(|&byte| byte == b'%');
    let mut out = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let mut byte = [0];
        let valid = piece
            .get(..2)
            .is_some_and(|digits| HEXLOWER_PERMISSIVE.decode_mut(digits, &mut byte).is_ok());
        if !valid || !permitted(byte[0]) {
            return Err("invalid escape");
        }
        out.extend(byte.iter().chain(&piece[2..]));
    }
    Ok(out)
}

fn parse(text: &[u8]) -> Parsed<Url> {
    let (text, fragment) = cut(text, b'#');
    if text.iter().any(u8::is_ascii_control) {
        return Err("it holds a control character");
    }
    let (text, query) = cut(text, b'?');
    let (scheme, mut rest) = match cut(text, b':') {
        (scheme @ [first, ..], Some(rest))
            if first.is_ascii_alphabetic() && scheme.iter().all(|&b| allowed(b, b"+-.")) =>
        {
            (scheme, rest)
        }
        _ if cut(text, b'/').0.contains(&b':') => {
            return Err("what precedes the colon is not a scheme");
        }
        _ => (&[][..], text),
    };
    let mut url = Url {
        scheme: scheme.to_ascii_lowercase(),
        query: query.unwrap_or_default().to_vec(),
        fragment: unescape(fragment.unwrap_or_default(), |_| true)?,
        ..Url::default()
    };
    if !scheme.is_empty() && !rest.starts_with(b"/") {
        return Ok(Url { opaque: rest.to_vec(), ..url });
    }
    if let Some(after) =
        rest.strip_prefix(b"//").filter(|after| !scheme.is_empty() || !after.starts_with(b"/"))
    {
        let authority;
        (authority, rest) = after.split_at(cut(after, b'/').0.len());
        let at = memchr::memrchr(b'@', authority);
        url.userinfo = at.map(|at| normal_userinfo(&authority[..at])).transpose()?;
        url.host = parse_host(&authority[at.map_or(0, |at| at + 1)..], &url.scheme)?;
    }
    Ok(Url { path: unescape(rest, |_| true)?, ..url })
}

/// The scheme, which may be empty, if Go takes the text for a URL.
pub(crate) fn scheme(text: &[u8]) -> Option<Vec<u8>> {
    parse(text).ok().map(|url| url.scheme)
}

fn normal_userinfo(text: &[u8]) -> Parsed<Vec<u8>> {
    if !text.iter().all(|&byte| allowed(byte, USERINFO)) {
        return Err("invalid user or password");
    }
    let parts = text
        .splitn(2, |&byte| byte == b':')
        .map(|part| Ok(escape(&unescape(part, |_| true)?, USER)));
    Ok(parts.collect::<Parsed<Vec<_>>>()?.join(&b':'))
}

fn is_port(text: &[u8]) -> bool {
    matches!(text, [b':', digits @ ..] if digits.iter().all(u8::is_ascii_digit))
}

fn parse_host(text: &[u8], scheme: &[u8]) -> Parsed<Vec<u8>> {
    if text.iter().any(|&byte| byte.is_ascii() && byte != b'%' && !allowed(byte, HOST))
        || text.iter().skip(1).any(|&b| b == b'[')
    {
        return Err("invalid character in the host");
    }
    let port_start = match (text, scheme) {
        ([b'[', ..], _) => Some(memchr::memrchr(b']', text).ok_or("missing ] in the host")? + 1),
        (_, b"http" | b"https") => memchr::memchr(b':', text),
        // Other schemes may list several hosts with their ports.
        _ => memchr::memrchr(b':', text),
    };
    let (name, port) = text.split_at(port_start.unwrap_or(text.len()));
    if !port.is_empty() && !is_port(port) {
        return Err("invalid port");
    }
    let [b'[', literal @ .., b']'] = name else {
        return unescape(text, |byte| byte == b'%' || !byte.is_ascii());
    };
    let (address, zone) = cut(literal, b'%');
    let valid_zone = zone.is_none_or(|zone| matches!(zone, [b'2', b'5', _, ..]));
    if !valid_zone
        || !str::from_utf8(address).is_ok_and(|address| address.parse::<Ipv6Addr>().is_ok())
    {
        return Err("invalid IPv6 address");
    }
    unescape(text, |byte| byte == b'%' || byte == b' ' || allowed(byte, HOST))
}

fn hostname(host: &[u8]) -> &[u8] {
    match memchr::memrchr(b':', host)
        .filter(|&colon| is_port(&host[colon..]))
        .map_or(host, |colon| &host[..colon])
    {
        [b'[', address @ .., b']'] => address,
        name => name,
    }
}

fn join(call: &mut Call, args: Args) -> Result<Value> {
    let part = |name: &str| -> Result<Str> {
        match args.map(0).get(name) {
            None => Ok(Str::EMPTY),
            Some(Value::Str(text)) => {
                call.meter.reserve(text.len().saturating_mul(16)).map(|()| text)
            }
            Some(other) => {
                Err(format!("{name} must be a string, not {}", other.type_name()).into())
            }
        }
    };
    let (scheme, opaque, host, path) =
        (part("scheme")?, part("opaque")?, part("host")?, part("path")?);
    // Sprig reads the user and password by putting them in an address.
    let userinfo = match part("userinfo")?.as_bytes() {
        [] => None,
        text => {
            parse(&[b"x://", text, b"@host"].concat())
                .map_err(|problem| format!("cannot parse userinfo: {problem}"))?
                .userinfo
        }
    };

    let mut out = if scheme.is_empty() { Vec::new() } else { [&scheme[..], b":"].concat() };
    if opaque.is_empty() {
        if userinfo.is_some() || !host.is_empty() || !(scheme.is_empty() || path.is_empty()) {
            out.extend(b"//");
        }
        out.extend(userinfo.iter().flat_map(|text| text.iter().chain(b"@")));
        out.extend(escape(&host, HOST));
        if !host.is_empty() && !path.is_empty() && !path.starts_with(b"/") {
            out.push(b'/');
        } else if out.is_empty() && cut(&path, b'/').0.contains(&b':') {
            out.extend(b"./");
        }
        out.extend(escape(&path, if path == "*" { b"*" } else { PATH }));
    }
    out.extend(opaque.iter());
    for (mark, text) in
        [(b'?', part("query")?.to_vec()), (b'#', escape(&part("fragment")?, FRAGMENT))]
    {
        if !text.is_empty() {
            out.push(mark);
            out.extend(text);
        }
    }
    Ok(out.into())
}
