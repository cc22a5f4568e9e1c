//! `Range` for an image, as the server and the gateway both answer it.

use std::ops::{Bound, Range};

use headers::{
    AcceptRanges, ContentLength, ContentRange, ContentType, ETag, HeaderMapExt, IfRange,
};
use http::{HeaderMap, StatusCode};

/// The answer's status and headers, and the bytes that go in it. Several ranges are answered with the whole.
pub fn answer(asked: &HeaderMap, size: u64, sha256: &str) -> (StatusCode, HeaderMap, Range<u64>) {
    let (mut headers, tag) = (HeaderMap::new(), format!("\"{sha256}\"").parse::<ETag>().ok());
    let is_stale =
        asked.typed_get::<IfRange>().is_some_and(|known| known.is_modified(tag.as_ref(), None));
    let wanted = asked.typed_get::<headers::Range>().filter(|_| !is_stale);

    let ranges = Vec::from_iter(wanted.iter().flat_map(|wanted| wanted.satisfiable_ranges(size)));
    let (status, range) = match ranges[..] {
        [(Bound::Included(first), _)] if first >= size => {
            headers.typed_insert(ContentRange::unsatisfied_bytes(size));
            (StatusCode::RANGE_NOT_SATISFIABLE, 0..0)
        }
        [(Bound::Included(first), Bound::Included(last))] if first <= last => {
            (StatusCode::PARTIAL_CONTENT, first..last.min(size - 1) + 1)
        }
        [(Bound::Included(first), Bound::Unbounded)] => (StatusCode::PARTIAL_CONTENT, first..size),
        _ => (StatusCode::OK, 0..size),
    };
    if status == StatusCode::PARTIAL_CONTENT {
        ContentRange::bytes(range.clone(), size)
            .into_iter()
            .for_each(|part| headers.typed_insert(part));
    }
    tag.into_iter().for_each(|tag| headers.typed_insert(tag));
    headers.typed_insert(AcceptRanges::bytes());
    headers.typed_insert(ContentType::octet_stream());
    headers.typed_insert(ContentLength(range.end - range.start));
    (status, headers, range)
}
