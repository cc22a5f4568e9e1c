//! Records one after another: cheap to add to, and large.

use muster_model::record::Record;

use crate::Result;

pub(super) fn push(data: &mut Vec<u8>, record: &Record) -> Result<()> {
    postcard::to_io(record, data)?;
    Ok(())
}

pub(super) fn decode(mut data: &[u8], property: Option<&str>) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    while !data.is_empty() {
        let mut record: Record;
        (record, data) = postcard::take_from_bytes(data)?;
        record.values.retain(|(name, _)| property.is_none_or(|property| property == name));
        if property.is_none() || !record.values.is_empty() {
            records.push(record);
        }
    }
    Ok(records)
}
