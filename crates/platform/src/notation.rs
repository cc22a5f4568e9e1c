//! Numbers as people write them, with either decimal mark.

const GROUPING: [char; 5] = [' ', '\u{A0}', '\u{202F}', '\'', '’'];

/// Each number that `text` can mean, in Rust's spelling: `1,234` is 1234 or 1.234.
pub fn readings_of(text: &str) -> impl Iterator<Item = String> {
    readings_by_mark(text).map(|(_, number)| number)
}

/// The one whole number that it can mean. `1.000` is a thousand, since nobody gives a count three decimals.
pub(crate) fn whole(text: &str) -> Option<i64> {
    let whole = |plain: String| {
        let (digits, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        digits.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    };
    readings_of(text).filter_map(whole).max()
}

/// What a file's values show of its decimal mark.
#[derive(Clone, Copy, Default)]
pub struct Notation {
    has_point: bool,
    has_comma: bool,
}

impl Notation {
    /// One `21,5` settles what `1.500` means.
    pub fn learn(&mut self, text: &str) {
        if text.contains(['.', ','])
            && let [(mark, _)] = Vec::from_iter(readings_by_mark(text))[..]
        {
            *if mark == '.' { &mut self.has_point } else { &mut self.has_comma } = true;
        }
    }

    /// A file that commas separate has points, unless it shows otherwise.
    pub fn settle(&mut self, separator: u8) {
        self.has_point |= separator == b',' && !self.has_comma;
    }

    /// In place of [`Self::settle`], where a wrong guess would be stored. Only an unquoted cell suggests a point, and
    /// then not in a count.
    pub fn between_commas(self, text: &str, is_count: bool) -> Self {
        match self.has_point || text.contains(',') {
            true => self,
            false => Self { has_point: self.has_comma || !is_count, ..self },
        }
    }

    pub fn readings_of(self, text: &str) -> impl Iterator<Item = String> {
        let is_possible =
            move |mark| self.has_point == self.has_comma || self.has_point == (mark == '.');
        readings_by_mark(text).filter(move |(mark, _)| is_possible(*mark)).map(|(_, number)| number)
    }
}

fn readings_by_mark(text: &str) -> impl Iterator<Item = (char, String)> {
    let narrow = |letter: char| match letter {
        '−' => '-',
        // Full-width digits and signs, as an East Asian keyboard types them.
        '！'..='～' => char::from_u32(u32::from(letter) - 0xFEE0).unwrap_or(letter),
        _ => letter,
    };
    let text: String = text.trim_matches(GROUPING).chars().map(narrow).collect();
    [('.', ','), (',', '.')].into_iter().filter_map(move |(point, group)| {
        let (whole, fraction) =
            text.split_once(point).map_or((&*text, None), |(whole, rest)| (whole, Some(rest)));
        let is_grouped_well = is_grouped_well(whole, group);
        let plain = whole.replace(group, "")
            + &fraction.map(|digits| format!(".{digits}")).unwrap_or_default();
        let plain = plain.replace(GROUPING, "");
        (is_grouped_well && plain.parse::<f64>().is_ok_and(f64::is_finite))
            .then_some((point, plain))
    })
}

/// In threes, or as in India. So an address such as `10.0.0.100` is no number.
fn is_grouped_well(whole: &str, mark: char) -> bool {
    let digits = whole.trim_start_matches(['-', '+']).trim_start_matches(GROUPING);
    match Vec::from_iter(digits.split(|letter| letter == mark || GROUPING.contains(&letter)))[..] {
        [first, ref middle @ .., last] => {
            let are_of = |size| {
                (1..=size).contains(&first.len()) && middle.iter().all(|group| group.len() == size)
            };
            last.len() == 3 && !first.starts_with('0') && (are_of(3) || mark == ',' && are_of(2))
        }
        _ => true,
    }
}
