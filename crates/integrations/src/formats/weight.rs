//! The memory that a text will take as a value, which can be fifty times its length.

use muster_model::limits;

const OBJECT_BYTES: usize = 320;
/// A key with its value, or a cell.
const MEMBER_BYTES: usize = 144;
const LIST_BYTES: usize = 112;
const ITEM_BYTES: usize = 48;
/// It is held twice, as an element and as a value.
const ELEMENT_BYTES: usize = 512;

#[derive(Default)]
pub struct Weight(usize);

impl Weight {
    pub fn add_row(&mut self, cells: usize) -> Result<(), String> {
        self.add(OBJECT_BYTES + cells * MEMBER_BYTES)
    }

    pub fn add_element(&mut self, attributes: usize) -> Result<(), String> {
        self.add(ELEMENT_BYTES + attributes * 2 * MEMBER_BYTES)
    }

    fn add(&mut self, bytes: usize) -> Result<(), String> {
        self.0 += bytes;
        if self.0 <= limits::PARSED_BYTES {
            return Ok(());
        }
        let most = limits::PARSED_BYTES >> 20;
        Err(format!("it has so many parts that it would take over {most} MiB of memory"))
    }
}

/// Goes by the punctuation, so that nothing is built for a text that is then refused.
pub fn check_json(json: &[u8]) -> Result<(), String> {
    if json.len() <= limits::PARSED_BYTES / OBJECT_BYTES {
        return Ok(());
    }
    let (mut weight, mut is_in_text) = (Weight::default(), false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_text = !is_in_text,
            b'\\' => _ = bytes.next(),
            _ if is_in_text => {}
            b'{' => weight.add(OBJECT_BYTES)?,
            b'[' => weight.add(LIST_BYTES)?,
            b':' => weight.add(MEMBER_BYTES - ITEM_BYTES)?,
            b',' => weight.add(ITEM_BYTES)?,
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{definition::Format, formats::Media};

    #[test]
    fn json_is_weighed_by_its_parts_and_not_by_its_texts() {
        let objects = |count| format!("[{}0]", r#"{"a":1},"#.repeat(count));
        assert_eq!(check_json(objects(1_000_000).as_bytes()), Ok(()));
        assert!(check_json(objects(1_200_000).as_bytes()).is_err());
        let quoted = serde_json::to_vec(&objects(1_200_000)).unwrap();
        assert_eq!(check_json(&quoted), Ok(()));
    }

    #[test]
    fn a_body_of_too_many_parts_is_refused_in_every_format() {
        let titles = Vec::from_iter((0..1_000).map(|column| format!("c{column}"))).join(",");
        for (format, body) in [
            (Format::Json, format!("[{}0]", "{},".repeat(2_000_000))),
            (Format::Xml, format!("<r>{}</r>", "<a/>".repeat(1_100_000))),
            (Format::Csv, titles + &format!("\n{}1", ",".repeat(999)).repeat(3_800)),
        ] {
            let cause = Media::plain(format).parse(body.as_bytes(), "it", &[]).err().unwrap();
            assert!(cause.contains("over 512 MiB of memory"), "{cause}");
        }
    }
}
