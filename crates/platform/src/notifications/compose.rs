//! Any number of notices as one message that a person can read at a glance.

use std::collections::HashSet;

use indexmap::IndexMap;
use muster_model::{
    alert::Severity,
    notification::{Happening, Message, Notice},
};

const LINES: usize = 20;

/// A line break in a device's text must not pass for a line of Muster's, or end a mail header.
pub fn one_line(text: &str) -> String {
    text.replace(
        |letter: char| letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}'),
        " ",
    )
}

pub fn cut(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn heading(notice: &Notice) -> String {
    let lead = match (notice.event, notice.severity) {
        (Happening::Escalated, _) => "Not acknowledged: ",
        (Happening::Cleared, _) => "Cleared: ",
        (_, Some(Severity::Critical)) => "Critical: ",
        (_, Some(Severity::Warning)) => "Warning: ",
        (_, Some(Severity::Info) | None) => "",
    };
    format!("{lead}{}", one_line(&notice.rule_name))
}

/// `None` for no notices. What matters most comes first.
pub fn compose(notices: &[&Notice]) -> Option<Message> {
    // With no times in the text, a clearing that did not last would read as the last word.
    let mut has_later = HashSet::new();
    let is_news = |notice: &&Notice| {
        has_later.insert((notice.rule_id, notice.product_key.clone(), notice.device_id.clone()))
            || notice.event != Happening::Cleared
    };
    let mut sorted = Vec::from_iter(notices.iter().rev().copied().filter(is_news));
    sorted.reverse();
    let told = sorted.len();
    sorted.sort_by_key(|notice| (notice.event, std::cmp::Reverse(notice.severity)));
    let mut groups = IndexMap::<String, Vec<&Notice>>::new();
    for notice in sorted {
        groups.entry(heading(notice)).or_default().push(notice);
    }
    let title = |(heading, group): (&String, &Vec<&Notice>)| {
        let devices = HashSet::<_>::from_iter(
            group.iter().map(|notice| (&notice.product_key, &notice.device_id)),
        );
        match (devices.len(), group.first().and_then(|notice| notice.device_title.as_ref())) {
            (1, Some(device)) => format!("{heading} on {}", one_line(device)),
            (1, None) => heading.clone(),
            (count, _) => format!("{heading} on {count} devices"),
        }
    };
    let mut subject = title(groups.first()?);
    if groups.len() > 1 {
        subject += &format!(", and {} more", told - groups[0].len());
    }
    let (mut lines, each) = (Vec::new(), (LINES / groups.len()).max(1));
    for (heading, group) in groups.iter().take(LINES) {
        lines.extend((groups.len() > 1).then(|| title((heading, group))));
        lines.extend(group.iter().take(each).map(|notice| {
            let device = notice.device_title.as_deref().unwrap_or("Muster");
            one_line(&format!("- {device}: {}", cut(&notice.message, 300)))
        }));
        lines.extend((group.len() > each).then(|| format!("- and {} more", group.len() - each)));
    }
    lines.extend(
        (groups.len() > LINES)
            .then(|| format!("And notices of {} more kinds.", groups.len() - LINES)),
    );
    let path = match notices {
        [Notice { alert_id: Some(id), .. }] => format!("/alerts/{id}"),
        [Notice { rollout_id: Some(id), .. }] => format!("/firmware/rollouts/{id}"),
        _ => "/alerts".into(),
    };
    Some(Message { subject, text: lines.join("\n"), path, notices: Vec::new() })
}
