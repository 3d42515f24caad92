//! The forms that a secret value takes on its way into a message. Go's and YAML's come from the code that renders them.

use data_encoding::BASE64;
use serde_json::Value;

use super::DISTINCT;

/// The value in base64, alone and at each of the three offsets that it can have in a longer text.
pub fn base64(value: &[u8]) -> Vec<String> {
    let mut forms = vec![BASE64.encode(value)];
    if value.len() >= DISTINCT {
        for offset in 0..3 {
            let encoded = BASE64.encode(&[&[0; 2][..offset], value].concat());
            // The characters at either end also depend on the neighbouring bytes.
            forms.push(encoded[(offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3].into());
        }
    }
    forms
}

/// The text as it stands between quotes in JSON, Go's JSON, Go (once and twice quoted) and YAML (single and double).
pub fn escaped(text: &str) -> impl Iterator<Item = String> {
    let value = Value::from(text);
    let json = unquoted(&value.to_string()).unwrap_or_default();
    let go_json = ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(json.clone(), |json, c| json.replace(c, &format!("\\u{:04x}", u32::from(c))));
    let go = go_quoted(text.as_bytes());
    let yaml = unquoted(&hrr_render::to_yaml(&value));
    [json, go_json, go_quoted(go.as_bytes()), go, text.replace('\'', "''")].into_iter().chain(yaml)
}

/// The bytes as they stand between the quotes of `%q`.
pub fn go_quoted(bytes: &[u8]) -> String {
    let mut quoted = Vec::new();
    gotemplate::strconv::quote(&mut quoted, bytes);
    unquoted(&String::from_utf8_lossy(&quoted)).unwrap_or_default()
}

fn unquoted(text: &str) -> Option<String> {
    Some(text.strip_prefix('"')?.strip_suffix('"')?.to_owned())
}
