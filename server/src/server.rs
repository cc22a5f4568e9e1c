//! Puts the parts together, and takes them apart in an order that loses nothing.

use std::{
    fmt::Write,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use futures_util::future::join_all;
use muster_app::server::{Logins, Site};
use muster_broker::{Listeners, Transport, bridge::Accounts};
use muster_integrations::Integrations;
use muster_platform::{Clock, DataFolder, Platform};
use muster_simulator::sinks::Endpoint;
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{
    Options,
    config::endpoint_of,
    demo,
    doors::{Doors, reachable},
    http::{self, Context as HttpContext, assets, certificates::asking_config},
};

const LAST_REQUESTS: Duration = Duration::from_secs(5);

pub struct Server {
    pub platform: Arc<Platform>,
    pub http: SocketAddr,
    /// Where consumers are asked for client certificates.
    pub consumers_tls: Option<SocketAddr>,
    /// Plain MQTT comes first. Empty with an external broker.
    pub mqtt: Vec<(Transport, SocketAddr)>,
    /// What to tell the person who started it.
    pub greeting: String,
    stopping: CancellationToken,
    integrations: Arc<Integrations>,
    web: (Handle<SocketAddr>, Vec<JoinHandle<std::io::Result<()>>>),
    _temporary_folder: Option<TempDir>,
}

impl Server {
    pub async fn start(options: &Options, clock: Clock) -> Result<Self> {
        Self::start_at(options, clock, &mut None).await
    }

    pub(crate) async fn start_at(
        options: &Options,
        clock: Clock,
        doors: &mut Option<Doors>,
    ) -> Result<Self> {
        // Two providers are linked, and rustls will not choose. It fails only if one has been chosen.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (certificate, public_origin) = (options.certificate()?, options.public_origin()?);
        options.http_address()?;
        let mut mqtt_addresses = options.mqtt_addresses()?;
        let (mut services, public_endpoint) = (options.services()?, options.public_endpoint()?);
        let broker = services.broker.clone();
        if broker.is_some() {
            mqtt_addresses.clear();
        }
        let tls = match certificate.as_ref().filter(|_| options.https == Some(true)) {
            Some(files) => Some(
                RustlsConfig::from_pem_file(&files.chain, &files.key)
                    .await
                    .context("the certificate or its key cannot be used")?,
            ),
            None => None,
        };
        let mut integrating = options.integrations()?;
        let asking = certificate
            .as_ref()
            .filter(|_| options.consumers_tls.is_some())
            .map(asking_config)
            .transpose()?;
        let is_demo = options.demo == Some(true);
        let temporary_folder = (is_demo && options.data.is_none())
            .then(|| TempDir::with_prefix("muster-demo-"))
            .transpose()?;
        let path = temporary_folder.as_ref().map_or(options.data_path(), TempDir::path);
        let folder = DataFolder::open(path)?.lock()?;

        let doors = Doors::kept_in(doors, options)?;
        let http = doors.http.local_addr()?;
        let consumers_tls = doors.consumers.as_ref().map(TcpListener::local_addr).transpose()?;
        integrating.certificate_port = consumers_tls.map(|address| address.port());
        let mut listeners = Listeners::default();
        let bind = |(transport, address)| {
            Ok((transport, listeners.bind(transport, address, certificate.as_ref())?))
        };
        let mqtt: Vec<_> = mqtt_addresses.into_iter().map(bind).collect::<Result<_>>()?;

        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = own_url(options, http)?;
        services.outlets.origin.clone_from(&url);
        services.simulating.broker = Some(match &broker {
            Some(broker) => {
                let endpoint =
                    Endpoint::plain(broker.url.host_str().unwrap_or_default(), broker.port());
                if broker.is_secure() {
                    endpoint.secured(broker.authority.clone())
                } else {
                    endpoint
                }
            }
            None => endpoint_at(reachable(mqtt[0].1)),
        });
        let platform =
            Platform::open_on(services, folder, options.platform_settings(), clock).await?;
        let checked = async {
            demo::keep_apart(&platform, path, is_demo).await?;
            let setup_token = platform.people.new_setup_token().await?;
            platform.announce(doors.entrances(options, platform.own_host().await?)?).await?;
            anyhow::Ok(setup_token)
        };
        let setup_token = match checked.await {
            Ok(setup_token) => setup_token,
            Err(cause) => return platform.stop().await.map_err(Into::into).and(Err(cause)),
        };
        platform.accept_devices(listeners).await;
        let stopping = CancellationToken::new();
        let integrations = Integrations::start(platform.clone(), integrating);
        let demo_sign_in = if is_demo {
            Some(demo::start(&platform, &integrations, reachable(mqtt[0].1), &stopping).await?)
        } else {
            None
        };

        let mut brokers: Vec<_> = mqtt
            .iter()
            .map(|(transport, address)| format!("Devices   {}://{address}", transport.scheme()))
            .collect();
        brokers.extend(broker.iter().map(|broker| format!("Broker    {}", broker.address())));
        brokers.extend(
            consumers_tls.map(|address| format!("Consumers https://{}/x/", reachable(address))),
        );
        let greeting =
            greeting(&url, &brokers, setup_token.filter(|_| !is_demo), demo_sign_in.as_ref())?;
        let site = Arc::new(Site {
            integrations: integrations.clone(),
            assets: assets::PREFIX,
            has_wasm: assets::has_wasm(),
            public_origin: public_origin.clone(),
            scheme,
            mqtt: public_endpoint.unwrap_or_else(|| {
                broker.as_ref().map_or_else(|| mqtt[0].1.into(), |broker| endpoint_of(&broker.url))
            }),
            mappings_port: options.public_mappings_port,
            replaces_client_ids: broker
                .as_ref()
                .is_some_and(|broker| matches!(broker.accounts, Accounts::Mosquitto)),
            logins: match broker.map(|broker| broker.accounts) {
                None => Logins::Many,
                Some(Accounts::Owner) => Logins::Foreign,
                Some(_) => Logins::One,
            },
            demo_sign_in,
        });
        let context = HttpContext {
            platform: platform.clone(),
            site,
            public_origin,
            stopping: stopping.clone(),
        };
        let service = http::router(context.clone(), url.starts_with("https"))
            .into_make_service_with_connect_info::<SocketAddr>();
        let handle = Handle::new();
        let server = axum_server::from_tcp(doors.http)?.handle(handle.clone());
        let serving = match tls {
            Some(tls) => tokio::spawn(
                server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service),
            ),
            None => tokio::spawn(server.acceptor(NoDelayAcceptor).serve(service)),
        };
        let mut serving = vec![serving];
        if let Some((listener, tls)) = doors.consumers.zip(asking) {
            let service =
                http::consumers_router(context).into_make_service_with_connect_info::<SocketAddr>();
            let server = axum_server::from_tcp(listener)?
                .handle(handle.clone())
                .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor));
            serving.push(tokio::spawn(server.serve(service)));
        }
        Ok(Self {
            platform,
            http,
            consumers_tls,
            integrations,
            mqtt,
            greeting,
            stopping,
            web: (handle, serving),
            _temporary_folder: temporary_folder,
        })
    }

    pub async fn stop(self) -> Result<()> {
        self.stopping.cancel();
        let (handle, serving) = self.web;
        handle.graceful_shutdown(Some(LAST_REQUESTS));
        // Endpoints that are still running are ended while their callers can yet be told.
        let (served, ()) =
            tokio::join!(join_all(serving), self.integrations.stop(LAST_REQUESTS * 4 / 5));
        self.platform.stop().await?;
        served.into_iter().try_for_each(|served| Ok(served??))
    }
}

pub(crate) fn own_url(options: &Options, http: SocketAddr) -> Result<String> {
    let scheme = if options.https == Some(true) { "https" } else { "http" };
    Ok(options.public_origin()?.unwrap_or_else(|| format!("{scheme}://{}", reachable(http))))
}

pub(crate) fn endpoint_at(address: SocketAddr) -> Endpoint {
    let host =
        if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() };
    Endpoint::plain(&host, address.port())
}

fn greeting(
    url: &str,
    brokers: &[String],
    setup_token: Option<String>,
    demo: Option<&(String, String)>,
) -> Result<String> {
    let mut text = format!("\nMuster is running.\n\n  Web app   {url}\n");
    for broker in brokers {
        writeln!(text, "  {broker}")?;
    }
    if let Some(token) = setup_token {
        writeln!(text, "\nMake the first admin within an hour:\n\n  {url}/setup?token={token}")?;
    }
    if let Some((username, password)) = demo {
        writeln!(text, "\nThis is a demo. Sign in as {username} with the password {password}")?;
    }
    Ok(text + "\n")
}
