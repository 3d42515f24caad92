//! X.509 certificates with the fields and extensions that Sprig's have, in the same order.
//!
//! The DER is written here because rcgen cannot sign for every authority that a chart may bring. It rebuilds the
//! issuer's name from a map with one entry for each type of attribute, so it cannot write a name such as
//! `DC=a, DC=b, CN=root`, and a chain verifies only if the name matches. This module copies the name byte for byte from
//! the authority's certificate. The test `a_signed_certificate_verifies_under_any_authority` pins that.

use std::net::IpAddr;

use aws_lc_rs::digest;
use jiff::Timestamp;
use x509_parser::extensions::ParsedExtension;
use yasna::models::TaggedDerValue;
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_PRINTABLESTRING, TAG_UTCTIME, TAG_UTF8STRING};
use yasna::{DERWriter, DERWriterSeq, Tag};

use super::key::{Error, Key, sequence, to_pem, write_bits, write_id};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const SUBJECT_KEY_ID: &[u64] = &[2, 5, 29, 14];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const ALTERNATIVE_NAMES: &[u64] = &[2, 5, 29, 17];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const SERVER_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];
const CLIENT_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];

/// What a new certificate says of its holder.
pub struct Subject<'a> {
    pub common_name: &'a str,
    pub addresses: Vec<IpAddr>,
    pub dns_names: Vec<&'a [u8]>,
    pub days: i64,
    pub is_authority: bool,
}

/// What signing needs from an authority's certificate.
pub struct Issuer {
    name: Vec<u8>,
    key_id: Option<Vec<u8>>,
    public_key: Vec<u8>,
}

impl Issuer {
    /// Reads the first PEM block of `text`.
    pub fn from_pem(text: &[u8]) -> Result<Self, Error> {
        let block = pem::parse(text).map_err(|_| Error::NotPem("certificate"))?;
        let Ok(([], certificate)) = x509_parser::parse_x509_certificate(block.contents()) else {
            return Err(Error::Certificate);
        };
        let key_id = certificate.extensions().iter().find_map(|extension| {
            match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                _ => None,
            }
        });
        let public_key = certificate.public_key().subject_public_key.data.to_vec();
        Ok(Self { name: certificate.subject().as_raw().to_vec(), key_id, public_key })
    }
}

/// A PEM certificate for `key`, valid from now, signed by `authority` or else by `key` itself.
pub fn issue(
    subject: &Subject,
    key: &Key,
    authority: Option<&(Issuer, Key)>,
) -> Result<String, Error> {
    if let Some(name) = subject.dns_names.iter().find(|name| !name.is_ascii()) {
        return Err(Error::DnsName((*name).into()));
    }
    let name = distinguished_name(subject.common_name);
    let (issuer_name, issuer_key_id, signer) = match authority {
        None => (&name, None, key),
        Some((issuer, signer)) if issuer.public_key != signer.public() => {
            return Err(Error::Mismatch);
        }
        Some((issuer, signer)) => {
            (&issuer.name, issuer.key_id.as_deref().filter(|_| issuer.name != name), signer)
        }
    };
    let mut serial = [0; 16];
    getrandom::fill(&mut serial).map_err(|_| Error::Failed)?;
    let start = Timestamp::now();
    // Go counts the lifetime in 64 bits of nanoseconds, so one of over 292 years wraps around.
    let lifetime = jiff::SignedDuration::from_nanos(subject.days.wrapping_mul(86_400_000_000_000));
    let end = start.checked_add(lifetime).map_err(|_| Error::Failed)?;

    let content = sequence(|fields| {
        fields.next().write_tagged(Tag::context(0), |version| version.write_u8(2));
        fields.next().write_bigint_bytes(
            &serial[serial.iter().take_while(|&&byte| byte == 0).count()..],
            true,
        );
        signer.write_signature_algorithm(fields.next());
        fields.next().write_der(issuer_name);
        fields
            .next()
            .write_sequence(|validity| [start, end].map(|time| write_time(validity.next(), time)));
        fields.next().write_der(&name);
        key.write_public(fields.next());
        fields.next().write_tagged(Tag::context(3), |field| {
            field.write_sequence(|list| write_extensions(list, subject, key, issuer_key_id));
        });
    });
    let signature = signer.sign(&content)?;
    let der = sequence(|fields| {
        fields.next().write_der(&content);
        signer.write_signature_algorithm(fields.next());
        write_bits(fields.next(), &signature);
    });
    Ok(to_pem("CERTIFICATE", der))
}

fn write_text(writer: DERWriter, tag: Tag, text: &[u8]) {
    writer.write_tagged_der(&TaggedDerValue::from_tag_and_bytes(tag, text.to_vec()));
}

fn write_time(writer: DERWriter, time: Timestamp) {
    let text = time.strftime("%Y%m%d%H%M%SZ").to_string();
    if ("1950".."2050").contains(&text.as_str()) {
        write_text(writer, TAG_UTCTIME, &text.as_bytes()[2..]);
    } else {
        write_text(writer, TAG_GENERALIZEDTIME, text.as_bytes());
    }
}

fn distinguished_name(common_name: &str) -> Vec<u8> {
    let printable = common_name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte));
    let tag = if printable { TAG_PRINTABLESTRING } else { TAG_UTF8STRING };
    sequence(|parts| {
        if !common_name.is_empty() {
            parts.next().write_set(|part| {
                part.next().write_sequence(|pair| {
                    write_id(pair.next(), COMMON_NAME);
                    write_text(pair.next(), tag, common_name.as_bytes());
                });
            });
        }
    })
}

fn write_extensions(
    list: &mut DERWriterSeq,
    subject: &Subject,
    key: &Key,
    issuer_key_id: Option<&[u8]>,
) {
    let mut extension = |id, critical, value: Vec<u8>| {
        list.next().write_sequence(|fields| {
            write_id(fields.next(), id);
            if critical {
                fields.next().write_bool(true);
            }
            fields.next().write_bytes(&value);
        });
    };
    // Digital signature and key encipherment; an authority also signs certificates.
    let (usage, bits) = if subject.is_authority { (0b1010_0100, 6) } else { (0b1010_0000, 3) };
    extension(
        KEY_USAGE,
        true,
        yasna::construct_der(|value| value.write_bitvec_bytes(&[usage], bits)),
    );
    let purposes = sequence(|ids| {
        [SERVER_AUTH, CLIENT_AUTH].into_iter().for_each(|id| write_id(ids.next(), id))
    });
    extension(EXTENDED_KEY_USAGE, false, purposes);
    let constraints = sequence(|fields| {
        if subject.is_authority {
            fields.next().write_bool(true);
        }
    });
    extension(BASIC_CONSTRAINTS, true, constraints);
    if subject.is_authority {
        let hash = digest::digest(&digest::SHA256, key.public());
        extension(
            SUBJECT_KEY_ID,
            false,
            yasna::construct_der(|value| value.write_bytes(&hash.as_ref()[..20])),
        );
    }
    if let Some(id) = issuer_key_id {
        extension(
            AUTHORITY_KEY_ID,
            false,
            sequence(|fields| write_text(fields.next(), Tag::context(0), id)),
        );
    }
    if !subject.dns_names.is_empty() || !subject.addresses.is_empty() {
        let names = sequence(|names| {
            for name in &subject.dns_names {
                write_text(names.next(), Tag::context(2), name);
            }
            for address in &subject.addresses {
                match address.to_canonical() {
                    IpAddr::V4(address) => {
                        write_text(names.next(), Tag::context(7), &address.octets())
                    }
                    IpAddr::V6(address) => {
                        write_text(names.next(), Tag::context(7), &address.octets())
                    }
                }
            }
        });
        extension(ALTERNATIVE_NAMES, subject.common_name.is_empty(), names);
    }
}
