//! Checks a report against what history really holds, and against a source's own register.

mod content;
mod excuses;
mod history;
mod judge;
mod resolve;

use std::collections::BTreeMap;

use bytes::Bytes;

use muster_model::{
    DeviceAddress, Problem, ProblemKind, limits,
    reconciliation::{Finding, FindingKind, Period, Report, Verification},
};
use muster_store::journal;
use tokio::sync::OwnedSemaphorePermit;

use self::history::Checks;
use super::register::Register;
use crate::{Actor, Platform, Result, history::named_zone, registry::Known};

/// Leave to verify one gateway, taken before its register is read into memory.
pub struct Verifying {
    actor: Actor,
    gateway: Known,
    _turn: OwnedSemaphorePermit,
}

#[derive(Default)]
struct Findings(BTreeMap<FindingKind, Vec<Finding>>);

impl Findings {
    fn add(&mut self, finding: Finding) {
        let listed = self.0.entry(finding.kind).or_default();
        if listed.len() < limits::FINDINGS_PER_KIND {
            listed.push(finding);
        }
    }
}

impl Platform {
    pub async fn begin_verifying(
        &self,
        actor: &Actor,
        address: &DeviceAddress,
    ) -> Result<Verifying> {
        let gateway = self.find_gateway(actor, address).await?;
        let turn = self.verifications.clone().try_acquire_owned();
        let busy = |_| {
            ProblemKind::TooMany
                .because("other reports are being verified: try again when one has ended")
        };
        Ok(Verifying { actor: actor.clone(), gateway, _turn: turn.map_err(busy)? })
    }

    /// `zone` is for the register's times that have no offset. It is the gateway's product's unless given.
    pub async fn verify(
        &self,
        verifying: Verifying,
        period: &Period,
        register: Option<Bytes>,
        zone: Option<&str>,
    ) -> Result<Report> {
        let Verifying { actor, gateway, .. } = &verifying;
        let zone = zone.map(named_zone).transpose()?.or_else(|| gateway.product.zone.clone());
        let register = match register {
            Some(bytes) => Some(off_thread(move || Register::read(&bytes, zone)).await??),
            None => None,
        };
        let report = self.reconcile(actor, &gateway.address()?, period).await?;
        let mut checks = self.checks_of(&report).await?;
        register.iter().try_for_each(|register| register.check_not_after(report.made_at))?;
        let listing = match register {
            Some(register) => Some(self.resolve(gateway, register, &mut checks).await?),
            None => None,
        };
        self.await_whole_history().await?;
        let (mut verification, mut findings) = (Verification::default(), Findings::default());
        let mut done = Checks::new();
        for (address, check) in checks {
            let check = self.check_history(check, report.from..report.to, listing.clone()).await?;
            check.sum_up(&address, &mut verification, &mut findings);
            done.insert(address, check);
        }
        if let Some(listing) = &listing {
            verification.register =
                Some(self.judge_rows(&report, listing, &done, &mut findings).await?);
        }
        verification.findings = findings.0.into_values().flatten().collect();
        Ok(Report { verification: Some(verification), ..report }.judged())
    }

    /// What history has yet to take would look missing.
    async fn await_whole_history(&self) -> Result<()> {
        self.await_history(journal::head(&self.db).await?.position, "verified").await
    }
}

/// So that a million rows do not hold up ingest.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Problem::unavailable("the verification was cut short"))
}
