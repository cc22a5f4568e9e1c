//! Publishing images.

use std::{fmt::Display, pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use muster_model::{
    Json, Page, PageQuery, Problem, ProblemKind, ProductId, TenantId, excerpt,
    firmware::{Firmware, FirmwareId, FirmwareQuery, NewFirmware},
    limits,
    people::Role,
};
use muster_store::{
    On, Tx,
    firmware::{self, FirmwareRow, updates},
    products,
};
use serde_json::json;

use super::{Download, require_whole_fleet};
use crate::{Actor, Platform, Result, fleet::check_room, secrets};

const DEFAULT_QUOTA_BYTES: u64 = 10 << 30;
/// An upload that sends nothing for this long is given up.
const STALLED_AFTER: Duration = Duration::from_secs(60);

fn subject(row: &FirmwareRow) -> String {
    format!("{} {}", row.product_key, row.version)
}

/// Refuses a version that is published. Returns the image that it had, if that has been deleted.
async fn former_image(
    on: impl Into<On<'_>>,
    product: ProductId,
    version: &str,
) -> Result<Option<FirmwareRow>> {
    match firmware::by_version(on, product, version).await? {
        Some(row) if !row.deleted => Err(Problem::conflict(format!(
            "version {} is published, and never changes: choose another, or delete it first to correct a slip",
            excerpt(version)
        ))),
        row => Ok(row),
    }
}

impl Platform {
    /// All that can be checked before the image is sent.
    pub async fn check_upload(
        &self,
        actor: &Actor,
        new: NewFirmware,
        size: Option<u64>,
    ) -> Result<NewFirmware> {
        actor.require(Role::Operator)?;
        let (new, usage) = (new.checked()?, firmware::usage(&self.db, actor.tenant).await?);
        former_image(&self.db, self.find_product(actor, &new.product).await?.id, &new.version)
            .await?;
        self.check_size(usage, size.unwrap_or(1))?;
        Ok(new)
    }

    pub async fn publish_firmware(
        &self,
        actor: &Actor,
        new: NewFirmware,
        size: Option<u64>,
        body: impl Stream<Item = Result<Bytes, impl Display>>,
    ) -> Result<Firmware> {
        let new = self.check_upload(actor, new, size).await?;
        let _turn = self.updating.uploads.take(actor.tenant, limits::UPLOADS_AT_ONCE, "uploads")?;
        let (images, usage) =
            (&self.updating.images, firmware::usage(&self.db, actor.tenant).await?);
        let mut body = pin!(
            body.map_err(|cause| Problem::invalid(format!("the upload was cut off: {cause}")))
        );
        let (mut draft, stalled) =
            (images.draft()?, |_| Problem::invalid("the upload has stalled"));
        while let Some(part) =
            tokio::time::timeout(STALLED_AFTER, body.try_next()).await.map_err(stalled)??
        {
            self.check_size(usage, (draft.size + part.len() as u64).max(1))?;
            draft.write(&part).await?;
        }
        let sha256 = draft.sha256();
        self.check_size(usage, draft.size)?;
        if new.sha256.is_some_and(|expected| expected != sha256) {
            return Err(Problem::invalid(format!("what arrived has another SHA-256: {sha256}")));
        }
        let mut row = FirmwareRow {
            id: 0,
            tenant_id: actor.tenant,
            product_id: self.find_product(actor, &new.product).await?.id,
            product_key: new.product,
            version: new.version,
            notes: new.notes.unwrap_or_default(),
            size: draft.size,
            file: format!("{sha256}-{}", secrets::token(8)),
            sha256,
            signature: new.signature,
            in_bucket: images.has_bucket(),
            deleted: false,
            created_ms: self.clock.now_ms(),
            created_by: actor.name.clone(),
        };
        images.keep(draft, &row).await?;
        let tx = match self.enter(&mut row).await {
            Ok(tx) => tx,
            Err(problem) => {
                self.delete_file(&row).await;
                return Err(problem);
            }
        };
        let details =
            json!({"sha256": row.sha256, "size": row.size, "signed": row.signature.is_some()});
        self.commit_change(tx, actor, "firmware.publish", subject(&row), details).await?;
        Ok(row.into())
    }

    /// Newest first.
    pub async fn firmware_list(
        &self,
        actor: &Actor,
        query: &FirmwareQuery,
        page: &PageQuery,
    ) -> Result<Page<Firmware>> {
        let product = self.product_in(actor, query).await?;
        let (limit, [before]) = (page.limit()?, page.position()?.unwrap_or([i64::MAX]));
        let rows = firmware::list(&self.db, actor.tenant, product, before, limit + 1).await?;
        Ok(Page::cut(rows, limit, |row| row.id.to_string()).map(Firmware::from))
    }

    pub async fn firmware(&self, actor: &Actor, id: FirmwareId) -> Result<Firmware> {
        require_whole_fleet(actor, Role::Viewer)?;
        Ok(find(&self.db, actor.tenant, id).await?.into())
    }

    pub async fn firmware_image(&self, actor: &Actor, id: FirmwareId) -> Result<Download> {
        actor.require(Role::Operator)?;
        self.open_download(find(&self.db, actor.tenant, id).await?, None).await
    }

    /// If a device has been offered it, its version can be published again only with the same bytes.
    pub async fn delete_firmware(&self, actor: &Actor, id: FirmwareId) -> Result<()> {
        actor.require(Role::Operator)?;
        let mut tx = self.db.begin().await?;
        let row = find(&mut tx, actor.tenant, id).await?;
        if let Some(rollout) = updates::needing(&mut tx, id).await? {
            return Err(Problem::conflict(format!(
                "rollout {rollout} uses this image, and has to finish or be cancelled first"
            )));
        }
        firmware::delete(&mut tx, id).await?;
        self.commit_change(tx, actor, "firmware.delete", subject(&row), Json::Null).await?;
        self.delete_file(&row).await;
        Ok(())
    }

    /// For a product or a tenant that is to be deleted, since the files would be left behind.
    pub(crate) async fn check_no_images(
        tx: &mut Tx,
        tenant: TenantId,
        product: Option<ProductId>,
    ) -> Result<()> {
        if firmware::list(tx, tenant, product, i64::MAX, 1).await?.is_empty() {
            return Ok(());
        }
        let owner = if product.is_some() { "product" } else { "tenant" };
        Err(Problem::conflict(format!("the {owner} still has firmware images: delete them first")))
    }

    pub(crate) async fn prune_image_copies(&self) -> Result<()> {
        if self.updating.images.has_bucket() {
            self.updating.images.keep_copies_of(&firmware::files_in_use(&self.db).await?).await?;
        }
        Ok(())
    }

    pub(super) async fn product_in(
        &self,
        actor: &Actor,
        query: &FirmwareQuery,
    ) -> Result<Option<ProductId>> {
        require_whole_fleet(actor, Role::Viewer)?;
        Ok(match &query.product {
            Some(key) => Some(self.find_product(actor, key).await?.id),
            None => None,
        })
    }

    /// Checks again what may have changed during the upload.
    async fn enter(&self, row: &mut FirmwareRow) -> Result<Tx> {
        let mut tx = self.db.begin().await?;
        let product = products::by_key(&mut tx, &row.product_key).await?;
        product.ok_or_else(|| Problem::not_found("product", &row.product_key))?;
        if let Some(former) = former_image(&mut tx, row.product_id, &row.version).await?
            && former.sha256 != row.sha256
            && updates::was_offered(&mut tx, former.id).await?
        {
            return Err(Problem::conflict(format!(
                "version {} was published with other bytes, which devices may run: choose another",
                excerpt(&row.version)
            )));
        }
        self.check_size(firmware::usage(&mut tx, row.tenant_id).await?, row.size)?;
        row.id = firmware::publish(&mut tx, row).await?;
        Ok(tx)
    }

    fn check_size(&self, (images, used_bytes): (i64, i64), size: u64) -> Result<()> {
        let quota_bytes = self.services.firmware_quota_bytes.unwrap_or(DEFAULT_QUOTA_BYTES);
        check_room("images", images + 1, limits::IMAGES)?;
        let cause = match size {
            0 => return Err(Problem::invalid("the image is empty")),
            _ if size > limits::IMAGE_BYTES => {
                format!("an image may have at most {} GiB", limits::IMAGE_BYTES >> 30)
            }
            _ if size + used_bytes.unsigned_abs() > quota_bytes => format!(
                "the images would take more than their quota of {} MiB: delete some, or raise --firmware-quota-mib",
                quota_bytes >> 20
            ),
            _ => return Ok(()),
        };
        Err(ProblemKind::TooLarge.because(cause))
    }

    async fn delete_file(&self, row: &FirmwareRow) {
        if let Err(cause) = self.updating.images.delete(row).await {
            tracing::warn!(file = row.file, reason = %cause, "the file of an image is no longer needed, and could not be deleted");
        }
    }
}

async fn find(on: impl Into<On<'_>>, tenant: TenantId, id: FirmwareId) -> Result<FirmwareRow> {
    let row = firmware::by_id(on, id).await?.filter(|row| row.tenant_id == tenant);
    row.ok_or_else(|| Problem::not_found("image", id))
}
