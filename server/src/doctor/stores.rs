use std::path::Path;

use muster_platform::Clock;
use muster_store::{history::influx, postgres, shadows::mirror};
use url::Url;

use super::Findings;

pub fn folder(path: &Path) -> Findings {
    let existing = path.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    match tempfile::tempfile_in(existing) {
        Ok(_) => Findings::default(),
        Err(cause) => Findings::failed(
            format!("it cannot be written to: {cause}"),
            "give it to the user that runs Muster, or name another with --data",
        ),
    }
}

pub async fn postgres(url: &Url, clock: &Clock) -> Findings {
    let found = match postgres::examine(url).await {
        Ok(found) => found,
        Err(error) => {
            let fix = match error.code().as_deref() {
                Some("28P01") => "correct the user or password in --database-url",
                Some("28000") => "make the user, and let it in from this machine in pg_hba.conf",
                Some("3D000") => {
                    "make it with CREATE DATABASE and Muster's user as its OWNER, or correct its name in --database-url"
                }
                Some("42501") => "GRANT CONNECT on the database to Muster's user",
                _ => "start PostgreSQL, or correct the host, port or sslmode in --database-url",
            };
            return Findings::failed(error, fix);
        }
    };
    let mut findings = Findings { version: Some(found.version.clone()), ..Findings::default() };
    let (user, schema) = (&found.user, found.schema.as_deref().unwrap_or("public"));
    let major: u32 =
        found.version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(u32::MAX);
    findings.require(major >= 13, "it is older than 13", "upgrade PostgreSQL");
    findings.require(
        found.may_create_tables,
        format!("{user} may not make tables"),
        format!("GRANT USAGE, CREATE ON SCHEMA {schema} TO \"{user}\""),
    );
    findings.require(!found.is_read_only, "it is read-only", "point --database-url at the primary");
    findings.require(
        found.is_utf8,
        "the database's encoding is not UTF-8",
        "make one with ENCODING 'UTF8'",
    );
    findings.require(
        found.syncs,
        "fsync is off, so a power cut can lose what was acknowledged",
        "set fsync = on in postgresql.conf",
    );
    findings.compare_clock(Some(found.now_ms), clock);
    findings
}

pub async fn redis(url: &Url, clock: &Clock) -> Findings {
    let found = match mirror::examine(url).await {
        Ok(found) => found,
        Err(error) => {
            let fix = match error.code().as_deref() {
                Some("WRONGPASS" | "NOAUTH") => {
                    "correct the user or password in --redis-url, as in redis://:PASSWORD@HOST"
                }
                Some("NOPERM") => {
                    "ACL SETUSER with ~device:shadow:* ~muster:* +@read +@write +@scripting +scan +info +time"
                }
                Some("READONLY") => "point --redis-url at the primary",
                Some("OOM") => "raise maxmemory",
                _ if error.to_string().contains("DB index") => {
                    "use a lower database number in --redis-url: a stock Redis has 0 to 15"
                }
                _ => "start Redis, or correct the host and port in --redis-url",
            };
            return Findings::failed(error, fix);
        }
    };
    let mut findings = Findings { version: found.version, ..Findings::default() };
    findings.require(
        !found.evicts,
        "it evicts keys when it is full, so shadows could go missing",
        "set maxmemory-policy to noeviction",
    );
    findings.compare_clock(found.now_ms, clock);
    findings
}

pub async fn influx(client: &influx::Client, clock: &Clock) -> Findings {
    let fix_for = |error: &muster_store::Error| match error.to_string() {
        text if text.contains("401") => {
            "correct the user and password in --influx-url, or --influx-token".into()
        }
        text if text.contains("404") => {
            "give --influx-url with no path, and the database as --influx-database".into()
        }
        text if text.contains("--influx-org") => "set --influx-org".into(),
        text if text.contains("403") || text.contains("authorized") => {
            format!(
                "make the database \"{}\", and grant Muster's user or token read and write on it",
                client.database()
            )
        }
        _ => "start InfluxDB, or correct the host and port in --influx-url".to_owned(),
    };
    let identity = match client.ping().await {
        Ok(identity) => identity,
        Err(error) => return Findings::failed(&error, fix_for(&error)),
    };
    let mut findings = Findings { version: Some(identity.version), ..Findings::default() };
    findings.compare_clock(identity.now_ms, clock);
    let usable = async {
        // Only a database that is missing is set up: other settings here must not shorten a retention.
        if client.check_access().await.is_err() {
            client.set_up().await?;
        }
        client.check_access().await
    };
    if let Err(error) = usable.await {
        findings.require(false, &error, fix_for(&error));
    }
    findings
}
