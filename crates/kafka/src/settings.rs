use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rskafka::client::{ClientBuilder, Credentials, SaslConfig};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use url::Url;

const FORM: &str = "it must be like kafka://HOST:9092, or kafkas://USER:PASSWORD@HOST:9093?sasl=scram-sha-512, with any / ? # or % in the password percent-encoded";

/// Where a cluster is, and how to log in.
#[derive(Clone)]
pub struct Settings {
    brokers: Vec<String>,
    tls: Option<Arc<ClientConfig>>,
    sasl: Option<SaslConfig>,
}

impl Settings {
    /// `authority` is PEM, and takes the place of the system's. No error repeats the URL, which may hold a password.
    pub fn new(url: &str, authority: Option<&[u8]>) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| {
            ["kafka", "kafkas"].contains(&url.scheme())
                && ["", "/"].contains(&url.path())
                && url.fragment().is_none()
        });
        let url = url.ok_or(FORM)?;
        let mut brokers =
            vec![format!("{}:{}", url.host_str().ok_or(FORM)?, url.port().unwrap_or(9092))];
        let mut mechanism = None;
        for (name, value) in url.query_pairs() {
            match &*name {
                "sasl" => mechanism = Some(value.to_lowercase()),
                "broker" => brokers.push(value.into()),
                _ => return Err("its query takes only sasl and broker".into()),
            }
        }
        let tls = match (url.scheme(), authority) {
            ("kafkas", _) => Some(trusting(authority)?),
            (_, Some(_)) => return Err("a certificate authority needs kafkas://".into()),
            _ => None,
        };
        Ok(Self { brokers, tls, sasl: login(&url, mechanism.as_deref())? })
    }

    /// With no credentials in it, so that it can be shown.
    pub fn address(&self) -> String {
        format!("kafka{}://{}", if self.tls.is_some() { "s" } else { "" }, self.brokers.join(","))
    }

    pub(crate) fn builder(&self) -> ClientBuilder {
        let builder = ClientBuilder::new(self.brokers.clone()).client_id("muster");
        let builder = self.tls.clone().into_iter().fold(builder, ClientBuilder::tls_config);
        self.sasl.clone().into_iter().fold(builder, ClientBuilder::sasl_config)
    }
}

fn login(url: &Url, mechanism: Option<&str>) -> Result<Option<SaslConfig>, String> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let credentials = match url.password() {
        Some(password) => Credentials::new(decoded(url.username()), decoded(password)),
        None if url.username().is_empty() && mechanism.is_none() => return Ok(None),
        None => return Err("SASL needs USER:PASSWORD@ before the host".into()),
    };
    Ok(Some(match mechanism {
        None | Some("plain") => SaslConfig::Plain(credentials),
        Some("scram-sha-256") => SaslConfig::ScramSha256(credentials),
        Some("scram-sha-512") => SaslConfig::ScramSha512(credentials),
        Some(_) => return Err("sasl is plain, scram-sha-256 or scram-sha-512".into()),
    }))
}

fn trusting(authority: Option<&[u8]>) -> Result<Arc<ClientConfig>, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match authority {
        Some(pem) => CertificateDer::pem_slice_iter(pem).flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err("there is no certificate authority to trust: give one as PEM".into());
    }
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|cause| cause.to_string())?;
    Ok(config.with_root_certificates(roots).with_no_client_auth().into())
}
