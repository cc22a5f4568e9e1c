//! Keeps text as text in a spreadsheet, which would run a cell that begins like a formula.

use std::borrow::Cow;

/// A spreadsheet that is set to another separator begins a cell after each of these.
const BREAKS: [char; 4] = [';', '\t', '\n', '\r'];

fn is_like_a_formula(text: &str) -> bool {
    text.trim_start_matches(|letter: char| letter == '\'' || letter.is_whitespace())
        .starts_with(['=', '+', '-', '@'])
}

pub fn guarded(text: &str) -> Cow<'_, str> {
    let parts = || text.split_inclusive(BREAKS);
    if !parts().any(is_like_a_formula) {
        return text.into();
    }
    parts().flat_map(|part| [if is_like_a_formula(part) { "'" } else { "" }, part]).collect()
}

pub fn unguarded(cell: &str) -> String {
    let parts = cell.split_inclusive(BREAKS);
    parts
        .map(|part| part.strip_prefix('\'').filter(|text| is_like_a_formula(text)).unwrap_or(part))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_comes_off_again_and_no_other_apostrophe_does() {
        for text in ["=1+1", " @x", "-5 °C", "'=kept", "'tis", "x;=1+1;", "a\n@b", "plain", ""] {
            assert!(
                !guarded(text)
                    .split(BREAKS)
                    .any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@']))
            );
            assert_eq!(unguarded(&guarded(text)), text);
        }
    }
}
