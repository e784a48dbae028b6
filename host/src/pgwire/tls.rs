//! TLS as libpq's `ssl…` parameters define it.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, OtherError, RootCertStore,
    SignatureScheme, StreamOwned, SupportedProtocolVersion,
};

use super::Error;
use super::certificate::Certificate;
use super::parameters::Parameters;

/// The `sslmode`, from the weakest to the strictest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum TlsMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Its files are read for each connection, so they can be rotated.
pub struct TlsConfig {
    pub mode: TlsMode,
    uses_system_roots: bool,
    root_file: Option<PathBuf>,
    revocation_file: Option<PathBuf>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    sends_server_name: bool,
    versions: Vec<&'static SupportedProtocolVersion>,
}

impl TlsConfig {
    pub fn from_parameters(parameters: &Parameters) -> Result<Self> {
        let uses_system_roots = parameters.get("sslrootcert") == Some("system");
        let mode = match parameters.get("sslmode") {
            Some("disable") => TlsMode::Disable,
            Some("allow") => TlsMode::Allow,
            Some("require") => TlsMode::Require,
            Some("verify-ca") => TlsMode::VerifyCa,
            Some("verify-full") => TlsMode::VerifyFull,
            None if uses_system_roots => TlsMode::VerifyFull,
            _ => TlsMode::Prefer,
        };
        ensure!(
            !uses_system_roots || mode == TlsMode::VerifyFull,
            "with sslrootcert=system, {} must be verify-full",
            parameters.label("sslmode")
        );
        let mut versions = Vec::new();
        versions.extend((parameters.get("ssl_max_protocol_version") != Some("TLSv1.2")).then_some(&TLS13));
        versions.extend((parameters.get("ssl_min_protocol_version") != Some("TLSv1.3")).then_some(&TLS12));
        ensure!(!versions.is_empty(), "`ssl_min_protocol_version` is above `ssl_max_protocol_version`");
        let sends_certificate = parameters.get("sslcertmode") != Some("disable");
        Ok(Self {
            mode,
            uses_system_roots,
            root_file: parameters.get_path("sslrootcert", ".postgresql/root.crt"),
            revocation_file: parameters.get_home_file(".postgresql/root.crl"),
            certificate_file: parameters
                .get_path("sslcert", ".postgresql/postgresql.crt")
                .filter(|_| sends_certificate),
            key_file: parameters.get_path("sslkey", ".postgresql/postgresql.key"),
            sends_server_name: parameters.get("sslsni") != Some("0"),
            versions,
        })
    }

    /// Follows a successful [`request_tls`].
    pub fn perform_handshake(
        &self,
        mut stream: TcpStream,
        host: &str,
    ) -> Result<StreamOwned<ClientConnection, TcpStream>, Error> {
        let mut client = self.create_client(host).map_err(|cause| Error::permanent(format!("{cause:#}")))?;
        while client.is_handshaking() {
            client.complete_io(&mut stream).map_err(|cause| {
                match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(CertificateError::Other(reason))) => {
                        Error::permanent(reason)
                    }
                    _ => Error::Io(cause),
                }
            })?;
        }
        Ok(StreamOwned::new(client, stream))
    }

    fn create_client(&self, host: &str) -> Result<ClientConnection> {
        let provider = crate::tls_provider();
        let verifier = Verifier {
            roots: self.load_roots()?,
            host: (self.mode == TlsMode::VerifyFull).then(|| host.to_owned()),
            algorithms: provider.signature_verification_algorithms,
        };
        let identity = self.load_identity(&provider)?;
        let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&self.versions)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_server_name;
        let server_name = host.to_owned().try_into().context("`host` is not a valid name for TLS")?;
        Ok(ClientConnection::new(Arc::new(config), server_name)?)
    }

    /// If the root file exists, the chain is verified in every mode.
    fn load_roots(&self) -> Result<Roots> {
        if self.uses_system_roots {
            return Ok(Roots::System(rustls_native_certs::load_native_certs().certs));
        }
        let Some(path) = self.root_file.as_deref().filter(|path| path.exists()) else {
            ensure!(
                self.mode < TlsMode::VerifyCa,
                "`sslmode` requires a root certificate, and there is no such file; set `sslrootcert` to one, or to \
                 `system` for the roots of the operating system"
            );
            return Ok(Roots::Unverified);
        };
        if let Some(path) = self.revocation_file.as_deref().filter(|path| path.exists()) {
            bail!("{} is the default of `sslcrl`, which is not supported", path.display());
        }
        read_certificates(path, "sslrootcert").map(Roots::File)
    }

    /// As in libpq, a missing certificate file is no error, because the server may not ask for one.
    fn load_identity(&self, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
        let Some(certificate_file) = self.certificate_file.as_deref().filter(|path| path.exists()) else {
            return Ok(None);
        };
        let path = self.key_file.as_deref().context("`sslcert` requires `sslkey`")?;
        let context = || format!("cannot read `sslkey` {} as an unencrypted PEM key", path.display());
        let metadata = path.metadata().with_context(context)?;
        let forbidden_bits = if metadata.uid() == 0 { 0o037 } else { 0o077 };
        ensure!(
            metadata.mode() & forbidden_bits == 0,
            "others have access to `sslkey` {}; run chmod 600 on it, or chmod 640 if root owns it",
            path.display()
        );
        let key = PrivateKeyDer::from_pem_file(path).with_context(context)?;
        let key = provider.key_provider.load_private_key(key).with_context(context)?;
        Ok(Some(CertifiedKey::new(read_certificates(certificate_file, "sslcert")?, key)))
    }
}

/// Returns whether the server offers TLS.
pub fn request_tls(stream: &mut TcpStream) -> io::Result<bool> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    stream.write_all(&request)?;
    let mut response = [0];
    stream.read_exact(&mut response)?;
    match &response {
        b"S" => Ok(true),
        b"N" => Ok(false),
        _ => Err(io::Error::other("the server answered the request for TLS with an error")),
    }
}

fn read_certificates(path: &Path, parameter: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let certificates = certificates.with_context(|| format!("cannot read `{parameter}` {}", path.display()))?;
    ensure!(!certificates.is_empty(), "`{parameter}` {} has no PEM certificate", path.display());
    Ok(certificates)
}

#[derive(Debug)]
enum Roots {
    Unverified,
    System(Vec<CertificateDer<'static>>),
    File(Vec<CertificateDer<'static>>),
}

#[derive(Debug)]
struct Verifier {
    roots: Roots,
    /// The name that the certificate must have, with `verify-full`.
    host: Option<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse_certificate<'a>(encoded: &'a CertificateDer<'_>) -> Result<Certificate<'a>, rustls::Error> {
    Certificate::parse(encoded).ok_or(CertificateError::BadEncoding.into())
}

fn reject_certificate(reason: String) -> rustls::Error {
    CertificateError::Other(OtherError(Arc::new(io::Error::other(reason)))).into()
}

impl Verifier {
    fn verify_chain(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        roots: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let leaf = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(&leaf, &store, intermediates, now, self.algorithms.all)
    }

    /// As in OpenSSL, a chain must end at a self-issued certificate of `file` that has not expired.
    fn verify_against_file(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        file: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let is_root = |encoded: &CertificateDer<'_>| {
            Certificate::parse(encoded).is_some_and(|root| root.is_self_issued() && root.is_valid_at(now))
        };
        let (roots, mut others): (Vec<_>, Vec<_>) = file.iter().cloned().partition(is_root);
        if roots.iter().any(|root| root[..] == leaf[..]) {
            return Ok(());
        }
        let certificate = parse_certificate(leaf)?;
        if !certificate.is_version_1 {
            others.extend(intermediates.iter().map(|intermediate| intermediate.clone().into_owned()));
            return self.verify_chain(leaf, &others, &roots, now);
        }
        if !certificate.is_valid_at(now) {
            return Err(CertificateError::Expired.into());
        }
        let mut issuers = roots.iter().filter_map(|root| Certificate::parse(root));
        if issuers.any(|issuer| certificate.is_signed_by(&issuer, self.algorithms.all)) {
            return Ok(());
        }
        Err(rustls::Error::General("a certificate of X.509 version 1 must be signed directly by a root".to_owned()))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        server_name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verified = match &self.roots {
            Roots::Unverified => Ok(()),
            Roots::System(roots) => self.verify_chain(leaf, intermediates, roots, now),
            Roots::File(file) => self.verify_against_file(leaf, intermediates, file, now),
        };
        verified.map_err(|cause| {
            reject_certificate(format!("`sslrootcert` does not verify the server's certificate: {cause}"))
        })?;
        let has_name = match (&self.host, &self.roots) {
            (None, _) => true,
            // Public authorities are constrained by alternative names, so there the common name does not count.
            (Some(_), Roots::System(_)) => verify_server_name(&ParsedCertificate::try_from(leaf)?, server_name).is_ok(),
            (Some(host), _) => parse_certificate(leaf)?.matches_host(host),
        };
        if !has_name {
            let reason = "the server's certificate is not for this `host`, which sslmode=verify-full requires";
            return Err(reject_certificate(reason.to_owned()));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let certificate = parse_certificate(leaf)?;
        let is_valid = self.algorithms.mapping.iter().any(|(scheme, algorithms)| {
            *scheme == signed.scheme && certificate.verify_signature(message, signed.signature(), algorithms)
        });
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature_with_raw_key(
            message,
            &parse_certificate(leaf)?.key_info.into(),
            signed,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
