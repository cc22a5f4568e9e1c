//! Client certificates. The handshake proves that the caller has a certificate's key. Whether the
//! certificate is trusted depends on the consumer, which only the request names.

use std::{sync::Arc, time::Duration};

use muster_model::{Problem, excerpt};
use rustls::{
    CertificateError, RootCertStore,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

use super::{Caller, unknown};
use crate::{
    Result,
    definition::ClientCertificates,
    failure::{Failure, Outcome},
};

pub(crate) struct Authority {
    verifier: Arc<dyn ClientCertVerifier>,
    subjects: Vec<String>,
}

fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    parsed.subject().iter_common_name().next()?.as_str().ok().map(String::from)
}

impl Authority {
    pub fn new(settings: &ClientCertificates) -> Result<Self> {
        let refuse = || {
            Problem::invalid(
                "the authority must be certificates as PEM, each beginning with -----BEGIN CERTIFICATE-----",
            )
        };
        if settings.authority.contains("PRIVATE KEY") {
            return Err(Problem::invalid(
                "the authority holds a private key: give only its certificate",
            ));
        }
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(settings.authority.as_bytes()) {
            roots.add(certificate.map_err(|_| refuse())?).map_err(|_| refuse())?;
        }
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into());
        Ok(Self {
            verifier: verifier.build().map_err(|_| refuse())?,
            subjects: settings.subjects.clone(),
        })
    }

    pub fn verify(&self, chain: &[CertificateDer<'_>], now_ms: i64) -> Outcome<Caller> {
        let (own, between) =
            chain.split_first().ok_or_else(|| unknown("there is no client certificate"))?;
        let now = UnixTime::since_unix_epoch(Duration::from_millis(now_ms.unsigned_abs()));
        self.verifier.verify_client_cert(own, between, now).map_err(|cause| {
            let words = match &cause {
                rustls::Error::InvalidCertificate(
                    CertificateError::UnknownIssuer | CertificateError::BadSignature,
                ) => "is not from an authority that this consumer trusts".into(),
                rustls::Error::InvalidCertificate(
                    CertificateError::Expired | CertificateError::ExpiredContext { .. },
                ) => "has expired".into(),
                other => format!("cannot be used: {other}"),
            };
            unknown(format!("the client certificate {words}"))
        })?;
        let name = common_name(own).unwrap_or_default();
        if !self.subjects.is_empty() && !self.subjects.contains(&name) {
            return Err(Failure::new(
                403,
                format!("the certificate of {} is not let in", excerpt(&name)),
            ));
        }
        Ok(Caller::named("certificate", name))
    }
}
