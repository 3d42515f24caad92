//! Private keys in the PEM forms that Sprig reads and writes.

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaKeyPair,
};
use yasna::models::ObjectIdentifier;
use yasna::{DERWriter, DERWriterSeq, Tag};

/// Why a key or certificate could not be read or made. No message holds key material.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the {0} is not in PEM form")]
    NotPem(&'static str),
    #[error(
        "the private key is malformed, or is not RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519"
    )]
    Key,
    #[error("the certificate is malformed")]
    Certificate,
    #[error("the authority's private key does not belong to its certificate")]
    Mismatch,
    #[error("the DNS name {0:?} is not ASCII")]
    DnsName(gotemplate::Str),
    #[error("the cryptography library failed")]
    Failed,
}

impl From<aws_lc_rs::error::Unspecified> for Error {
    fn from(_: aws_lc_rs::error::Unspecified) -> Self {
        Self::Failed
    }
}

/// An elliptic curve, and the signature that Go pairs with it.
pub struct Curve {
    id: &'static [u64],
    signature_id: &'static [u64],
    algorithm: &'static EcdsaSigningAlgorithm,
}

static CURVES: [Curve; 3] = [
    Curve {
        id: &[1, 2, 840, 10045, 3, 1, 7],
        signature_id: &[1, 2, 840, 10045, 4, 3, 2],
        algorithm: &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
    },
    Curve {
        id: &[1, 3, 132, 0, 34],
        signature_id: &[1, 2, 840, 10045, 4, 3, 3],
        algorithm: &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
    },
    Curve {
        id: &[1, 3, 132, 0, 35],
        signature_id: &[1, 2, 840, 10045, 4, 3, 4],
        algorithm: &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
    },
];
const RSA_LABEL: &str = "RSA PRIVATE KEY";
const RSA: &[u64] = &[1, 2, 840, 113549, 1, 1, 1];
const RSA_WITH_SHA256: &[u64] = &[1, 2, 840, 113549, 1, 1, 11];
const ELLIPTIC_CURVE: &[u64] = &[1, 2, 840, 10045, 2, 1];
const ED25519: &[u64] = &[1, 3, 101, 112];

/// A key that can sign certificates.
pub enum Key {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair, &'static Curve),
    Ed25519(Ed25519KeyPair),
}

impl Key {
    pub fn generate_rsa(size: KeySize) -> Result<Self, Error> {
        Ok(Self::Rsa(RsaKeyPair::generate(size)?))
    }

    pub fn generate_ecdsa() -> Result<Self, Error> {
        Ok(Self::Ecdsa(EcdsaKeyPair::generate(CURVES[0].algorithm)?, &CURVES[0]))
    }

    pub fn generate_ed25519() -> Result<Self, Error> {
        Ok(Self::Ed25519(Ed25519KeyPair::generate()?))
    }

    /// Reads the first PEM block of `text`: PKCS #8, PKCS #1 or SEC 1.
    pub fn from_pem(text: &[u8]) -> Result<Self, Error> {
        let block = pem::parse(text).map_err(|_| Error::NotPem("private key"))?;
        let der = block.contents();
        let ecdsa = || {
            let on = |curve: &'static Curve| {
                Some(Self::Ecdsa(
                    EcdsaKeyPair::from_private_key_der(curve.algorithm, der).ok()?,
                    curve,
                ))
            };
            CURVES.iter().find_map(on)
        };
        let ed25519 = || Ed25519KeyPair::from_pkcs8(der).ok().map(Self::Ed25519);
        match block.tag() {
            RSA_LABEL => RsaKeyPair::from_der(der).ok().map(Self::Rsa),
            "EC PRIVATE KEY" => ecdsa(),
            "PRIVATE KEY" => {
                RsaKeyPair::from_pkcs8(der).ok().map(Self::Rsa).or_else(ecdsa).or_else(ed25519)
            }
            _ => None,
        }
        .ok_or(Error::Key)
    }

    /// PKCS #1 for RSA, SEC 1 for ECDSA and PKCS #8 for Ed25519, whatever form the key came in.
    pub fn to_pem(&self) -> Result<String, Error> {
        Ok(match self {
            Self::Rsa(key) => {
                to_pem(RSA_LABEL, unwrap_pkcs8(AsDer::<Pkcs8V1Der>::as_der(key)?.as_ref())?)
            }
            Self::Ecdsa(key, curve) => {
                let secret = aws_lc_rs::encoding::AsBigEndian::as_be_bytes(&key.private_key())?;
                let der = sequence(|fields| {
                    fields.next().write_u8(1);
                    fields.next().write_bytes(secret.as_ref());
                    fields.next().write_tagged(Tag::context(0), |field| write_id(field, curve.id));
                    fields
                        .next()
                        .write_tagged(Tag::context(1), |field| write_bits(field, self.public()));
                });
                to_pem("EC PRIVATE KEY", der)
            }
            Self::Ed25519(key) => to_pem("PRIVATE KEY", key.to_pkcs8v1()?.as_ref().to_vec()),
        })
    }

    /// The public key as a certificate holds it, without its algorithm.
    pub fn public(&self) -> &[u8] {
        match self {
            Self::Rsa(key) => key.public_key().as_ref(),
            Self::Ecdsa(key, _) => key.public_key().as_ref(),
            Self::Ed25519(key) => key.public_key().as_ref(),
        }
    }

    /// Writes a certificate's `SubjectPublicKeyInfo`.
    pub fn write_public(&self, writer: DERWriter) {
        writer.write_sequence(|fields| {
            fields.next().write_sequence(|algorithm| match self {
                Self::Rsa(_) => {
                    write_id(algorithm.next(), RSA);
                    algorithm.next().write_null();
                }
                Self::Ecdsa(_, curve) => {
                    write_id(algorithm.next(), ELLIPTIC_CURVE);
                    write_id(algorithm.next(), curve.id);
                }
                Self::Ed25519(_) => write_id(algorithm.next(), ED25519),
            });
            write_bits(fields.next(), self.public());
        });
    }

    /// Names the algorithm of [`Self::sign`].
    pub fn write_signature_algorithm(&self, writer: DERWriter) {
        writer.write_sequence(|algorithm| match self {
            Self::Rsa(_) => {
                write_id(algorithm.next(), RSA_WITH_SHA256);
                algorithm.next().write_null();
            }
            Self::Ecdsa(_, curve) => write_id(algorithm.next(), curve.signature_id),
            Self::Ed25519(_) => write_id(algorithm.next(), ED25519),
        });
    }

    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(match self {
            Self::Rsa(key) => {
                let mut signed = vec![0; key.public_modulus_len()];
                key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signed)?;
                signed
            }
            Self::Ecdsa(key, _) => key.sign(&SystemRandom::new(), message)?.as_ref().to_vec(),
            Self::Ed25519(key) => key.try_sign(message)?.as_ref().to_vec(),
        })
    }
}

fn unwrap_pkcs8(der: &[u8]) -> Result<Vec<u8>, Error> {
    let inner = yasna::parse_der(der, |reader| {
        reader.read_sequence(|fields| {
            let _version = fields.next().read_u8()?;
            let _algorithm = fields.next().read_der()?;
            fields.next().read_bytes()
        })
    });
    inner.map_err(|_| Error::Failed)
}

pub fn to_pem(label: &str, der: Vec<u8>) -> String {
    pem::encode_config(
        &pem::Pem::new(label, der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

pub fn sequence(write: impl FnOnce(&mut DERWriterSeq)) -> Vec<u8> {
    yasna::construct_der(|writer| writer.write_sequence(write))
}

pub fn write_id(writer: DERWriter, id: &[u64]) {
    writer.write_oid(&ObjectIdentifier::from_slice(id));
}

pub fn write_bits(writer: DERWriter, bytes: &[u8]) {
    writer.write_bitvec_bytes(bytes, bytes.len() * 8);
}
