//! A TLS listener that asks for a client certificate and takes any, or none. It checks only that the
//! client has the certificate's key: each consumer judges the certificate for itself.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum_server::tls_rustls::RustlsConfig;
use muster_broker::Certificate;
use rustls::{
    DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};

#[derive(Debug)]
struct AnyHolder(WebPkiSupportedAlgorithms);

pub fn asking_config(files: &Certificate) -> Result<RustlsConfig> {
    let configured = || -> Result<ServerConfig> {
        let chain = CertificateDer::pem_file_iter(&files.chain)?.collect::<Result<_, _>>()?;
        let provider = crypto::aws_lc_rs::default_provider();
        let verifier = Arc::new(AnyHolder(provider.signature_verification_algorithms));
        let builder = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?;
        Ok(builder
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(&files.key)?)?)
    };
    Ok(RustlsConfig::from_config(
        configured().context("the certificate or its key cannot be used")?.into(),
    ))
}

impl ClientCertVerifier for AnyHolder {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
