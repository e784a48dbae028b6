//! The fields of an X.509 certificate that libpq uses.
//!
//! The recipes in PostgreSQL's manual produce certificates of version 1, with the host only in the common name,
//! and self-signed ones. webpki does not parse the first kind, and exposes none of these fields.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use der::asn1::{AnyRef, GeneralizedTime, UtcTime};
use der::{Decode, Reader, SliceReader};
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use sha2::{Digest, Sha256, Sha384, Sha512};

const VERSION_TAG: u8 = 0xa0;
const EXTENSIONS_TAG: u8 = 0xa3;
const DNS_NAME_TAG: u8 = 0x82;
const IP_ADDRESS_TAG: u8 = 0x87;

const COMMON_NAME_OID: &[u8] = &[0x55, 4, 3];
const ALTERNATIVE_NAME_OID: &[u8] = &[0x55, 29, 17];
const NAME_CONSTRAINTS_OID: &[u8] = &[0x55, 29, 30];

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

/// One DER value.
#[derive(Clone, Copy)]
struct Element<'a> {
    tag: u8,
    encoded: &'a [u8],
    content: &'a [u8],
}

fn parse_elements(bytes: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut reader = SliceReader::new(bytes).ok()?;
    let mut elements = Vec::new();
    while !reader.is_finished() {
        let encoded = reader.tlv_bytes().ok()?;
        elements.push(Element { tag: *encoded.first()?, encoded, content: AnyRef::from_der(encoded).ok()?.value() });
    }
    Some(elements)
}

fn parse_exactly<const COUNT: usize>(bytes: &[u8]) -> Option<[Element<'_>; COUNT]> {
    parse_elements(bytes)?.try_into().ok()
}

fn parse_unix_seconds(time: Element<'_>) -> Option<u64> {
    let short = UtcTime::from_der(time.encoded).map(|time| time.to_unix_duration());
    let duration = short.or_else(|_| GeneralizedTime::from_der(time.encoded).map(|time| time.to_unix_duration()));
    Some(duration.ok()?.as_secs())
}

struct Extension<'a> {
    oid: &'a [u8],
    value: &'a [u8],
}

pub struct Certificate<'a> {
    encoded: &'a [u8],
    signed_part: &'a [u8],
    signature_algorithm: &'a [u8],
    signature: &'a [u8],
    pub is_version_1: bool,
    issuer: &'a [u8],
    subject: &'a [u8],
    validity: RangeInclusive<u64>,
    /// The SubjectPublicKeyInfo, of which the next two are the parts.
    pub key_info: &'a [u8],
    key_algorithm: &'a [u8],
    key: &'a [u8],
    extensions: Vec<Extension<'a>>,
}

impl<'a> Certificate<'a> {
    /// The layout is that of RFC 5280, section 4.1.
    pub fn parse(encoded: &'a [u8]) -> Option<Self> {
        let [certificate] = parse_exactly(encoded)?;
        let [signed_part, signature_algorithm, signature] = parse_exactly(certificate.content)?;
        let fields = parse_elements(signed_part.content)?;
        let is_version_1 = fields.first()?.tag != VERSION_TAG;
        let [_serial, _algorithm, issuer, validity, subject, key_info, optional @ ..] =
            &fields[usize::from(!is_version_1)..]
        else {
            return None;
        };
        let [not_before, not_after] = parse_exactly(validity.content)?;
        let [key_algorithm, key] = parse_exactly(key_info.content)?;
        let mut extensions = Vec::new();
        if let Some(wrapper) = optional.iter().find(|field| field.tag == EXTENSIONS_TAG) {
            let [list] = parse_exactly(wrapper.content)?;
            for extension in parse_elements(list.content)? {
                let parts = parse_elements(extension.content)?;
                extensions.push(Extension { oid: parts.first()?.content, value: parts.last()?.content });
            }
        }
        Some(Self {
            encoded,
            signed_part: signed_part.encoded,
            signature_algorithm: signature_algorithm.content,
            // A bit string starts with its count of unused bits.
            signature: signature.content.strip_prefix(&[0])?,
            is_version_1,
            issuer: issuer.content,
            subject: subject.content,
            validity: parse_unix_seconds(not_before)?..=parse_unix_seconds(not_after)?,
            key_info: key_info.encoded,
            key_algorithm: key_algorithm.content,
            key: key.content.strip_prefix(&[0])?,
            extensions,
        })
    }

    pub fn is_self_issued(&self) -> bool {
        self.issuer == self.subject
    }

    pub fn is_valid_at(&self, time: UnixTime) -> bool {
        self.validity.contains(&time.as_secs())
    }

    /// Whether `issuer` has signed it. An issuer with name constraints does not count, as they are not checked.
    pub fn is_signed_by(&self, issuer: &Certificate<'_>, algorithms: Algorithms<'_>) -> bool {
        let is_declared = |algorithm: &&dyn SignatureVerificationAlgorithm| {
            algorithm.signature_alg_id().as_ref() == self.signature_algorithm
        };
        let declared: Vec<_> = algorithms.iter().copied().filter(is_declared).collect();
        self.issuer == issuer.subject
            && issuer.find_extension(NAME_CONSTRAINTS_OID).is_none()
            && issuer.verify_signature(self.signed_part, self.signature, &declared)
    }

    /// Whether its key has made `signature`, with one of `algorithms`.
    pub fn verify_signature(&self, message: &[u8], signature: &[u8], algorithms: Algorithms<'_>) -> bool {
        algorithms.iter().any(|algorithm| {
            algorithm.public_key_alg_id().as_ref() == self.key_algorithm
                && algorithm.verify_signature(self.key, message, signature).is_ok()
        })
    }

    /// As in libpq, the common name counts only if there is no alternative name of the same kind as `host`.
    pub fn matches_host(&self, host: &str) -> bool {
        let address = host.parse().ok().map(|address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        });
        let names = match self.find_extension(ALTERNATIVE_NAME_OID) {
            Some(value) => parse_exactly(value).and_then(|[list]| parse_elements(list.content)),
            None => Some(Vec::new()),
        };
        let Some(names) = names else { return false };
        let matches = |name: &Element<'_>| match name.tag {
            DNS_NAME_TAG => matches_pattern(name.content, host),
            IP_ADDRESS_TAG => address.as_deref() == Some(name.content),
            _ => false,
        };
        let host_tag = if address.is_some() { IP_ADDRESS_TAG } else { DNS_NAME_TAG };
        names.iter().any(matches)
            || names.iter().all(|name| name.tag != host_tag)
                && self.find_common_name().is_some_and(|name| matches_pattern(name, host))
    }

    /// Returns the `tls-server-end-point` of RFC 5929, if the signature algorithm implies a hash function.
    pub fn compute_channel_binding(&self) -> Option<Vec<u8>> {
        const RSA_PREFIX: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1];
        const ECDSA_PREFIX: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4];
        let oid = parse_elements(self.signature_algorithm)?.first()?.content;
        match (oid.strip_prefix(RSA_PREFIX), oid.strip_prefix(ECDSA_PREFIX)) {
            // SHA-256 also replaces MD5 and SHA-1.
            (Some([4 | 5 | 11]), _) | (_, Some([1] | [3, 2])) => Some(Sha256::digest(self.encoded).to_vec()),
            (Some([12]), _) | (_, Some([3, 3])) => Some(Sha384::digest(self.encoded).to_vec()),
            (Some([13]), _) | (_, Some([3, 4])) => Some(Sha512::digest(self.encoded).to_vec()),
            _ => None,
        }
    }

    fn find_extension(&self, oid: &[u8]) -> Option<&'a [u8]> {
        self.extensions.iter().find(|extension| extension.oid == oid).map(|extension| extension.value)
    }

    fn find_common_name(&self) -> Option<&'a [u8]> {
        let sets = parse_elements(self.subject)?;
        let mut attributes = sets.iter().filter_map(|set| parse_elements(set.content)).flatten();
        attributes.find_map(|attribute| {
            let [oid, value] = parse_exactly(attribute.content)?;
            (oid.content == COMMON_NAME_OID).then_some(value.content)
        })
    }
}

/// A leading `*.` in `pattern` stands for exactly one label.
fn matches_pattern(pattern: &[u8], host: &str) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => !label.is_empty() && domain.eq_ignore_ascii_case(rest.as_bytes()),
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}
